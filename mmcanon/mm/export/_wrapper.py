"""A trained model as a function from one tensor to others, which is what an exporter can trace."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dataset import default_collate
from torch import Tensor, nn

from mmcanon import __version__
from mmcanon.errors import InputError
from mmcanon.mm.compat import make_batch_size_dynamic
from mmcanon.mm.inference import TrainedModel
from mmcanon.mm.tasks import Framed
from mmcanon.mm.transforms import loading_steps

from ._steps import in_words, prepared, refusal, require_traceable

_FORMAT_VERSION = 2
_TRIALS = ((2, (150, 233)), (3, (41, 30)), (1, (780, 523)))  # batch sizes and photo sizes. The first is traced
_MOST_DRAWS = 5
_NUDGE = 1e-3  # in levels: well above float32's error
_USUAL_SIZES = ((480, 640), (500, 300))
_ODD_SIZES = ((200, 8), (8, 200))
_MEAN_ROUNDING = 0.5  # in levels. Before version 5, OpenCV reads at 32nds of a pixel, so single pixels differ by more


class ExportWrapper(nn.Module):
    """Takes photos as RGB bytes or, with `size`, RGB images from 0 to 255 as the test pipeline leaves them."""

    def __init__(self, trained: TrainedModel, size: Sequence[int] | None = None) -> None:
        super().__init__()
        self._trained, self.size = trained, size
        self.exported = trained.task.exported(trained.model)
        self.model, self.outputs = trained.model, self.exported.outputs
        *self._steps, packing = trained.steps[loading_steps(trained.steps) :]
        if size is None:
            require_traceable([*self._steps, packing])
        self._channels = self._checked_channels()
        make_batch_size_dynamic(self.model)
        self.requires_grad_(False).eval()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.exported(self.framed(images))

    def framed(self, images: Tensor) -> Framed:
        """In the pipeline's order of colours."""
        framed = Framed(images, torch.ones(2), torch.zeros(2)) if self.size else prepared(images, self._steps)
        return framed._replace(images=self._trained.swap_colours(framed.images))

    @property
    def free_axes(self) -> dict[int, str]:
        return {0: "batch"} if self.size else {0: "batch", 1: "height", 2: "width"}

    def trials(self) -> Iterator[tuple[Tensor, list[Any]]]:
        """Batches of made-up input, with `predict`'s answers. They differ, so a size baked into the file would show.

        On such images a scorer may waver between two poses, and then no two runtimes agree. Those are drawn again.
        """
        random = np.random.default_rng(0)
        for count, size in _TRIALS:
            for _ in range(_MOST_DRAWS):
                images = torch.from_numpy(np.stack([_trial_photo(self.size or size, random) for _ in range(count)]))
                if self.size:
                    images = images.permute(0, 3, 1, 2)[:, : self._channels].float().contiguous()
                framed = self.framed(images)
                expected = self._predictions(images, framed.images)
                noise = torch.from_numpy(random.normal(0, _NUDGE, framed.images.shape)).float()
                nudged = self.exported(framed._replace(images=framed.images + noise))
                if not self.misses(self.differences(nudged, expected)):
                    break
            yield images, expected

    def differences(self, outputs: Sequence[Tensor], expected: Sequence[Any]) -> dict[str, float]:
        """The largest for each output."""
        gaps = self.exported.differences(dict(zip(self.outputs, map(np.asarray, outputs), strict=True)), expected)
        return {name: float(np.abs(gap).max()) for name, gap in gaps.items()}

    def misses(self, differences: dict[str, float]) -> list[str]:
        return [name for name, output in self.outputs.items() if not differences[name] <= output.tolerance]

    def description(self) -> dict[str, Any]:
        """All that a program needs to know to use the file."""
        upright, steps = "Turn the image upright by its EXIF orientation", list(map(in_words, self._steps))
        classes = list(self._trained.classes) if self._trained.task.classifies else []
        taken = "uint8 (batch, height, width, 3), RGB photos of any size"
        if self.size:
            colours = "RGB" if self._channels == 3 else "grey"
            taken = f"float32 (batch, {self._channels}, {self.size[0]}, {self.size[1]}), {colours} from 0 to 255"
        return {
            "version": _FORMAT_VERSION,
            "made_by": f"mmcanon {__version__}",
            "input": f"images, {taken}",
            "size": list(self.size) if self.size else None,
            "least_side": getattr(self._trained.steps[0], "least_side", None),
            "preprocessing": [upright, *steps] if self.size else [upright],
            "built_in": [] if self.size else steps,
            "outputs": {name: output.meaning for name, output in self.outputs.items()},
            "classes": classes or None,
        }

    def _predictions(self, images: Tensor, ours: Tensor) -> list[Any]:
        """By `predict`'s route. Scorers amplify rounding, so the model gets our pixels, if they are the pipeline's."""
        trained, batch = self._trained, {"inputs": ours}
        if not self.size:
            theirs = default_collate([trained.packed(trained.loaded(photo)) for photo in images.numpy()])
            if theirs["inputs"].shape != ours.shape or (theirs["inputs"] - ours).abs().mean() > _MEAN_ROUNDING:
                raise refusal("The exported steps would give other pixels than the test pipeline")
            batch = theirs | batch
        return [trained.task.prediction(sample, trained.classes) for sample in self.model.test_step(batch)]

    def _checked_channels(self) -> int:
        """Of the pipeline's images, once it is clear that they suit this kind of file."""
        trained = self._trained
        photos = (np.zeros((*size, 3), np.uint8) for size in _USUAL_SIZES + (() if self.size else _ODD_SIZES))
        (channels, *size), *others = {tuple(trained.packed(trained.loaded(photo))["inputs"].shape) for photo in photos}
        if self.size and not others and list(self.size) != size:
            raise InputError(f"The test pipeline gives {size[0]} x {size[1]} images: change it, not --size")
        if not self.size and others and not trained.task.trains_on_crops:
            raise refusal("The test pipeline leaves images in different sizes")
        if not self.size and channels != 3:
            raise refusal("The test pipeline loads images in grey")
        return channels


def _trial_photo(size: Sequence[int], random: np.random.Generator) -> np.ndarray:
    """Coarse blotches, which unlike noise still differ once shrunk, with dark and light spots that pass for heads."""
    photo = cv2.resize(random.integers(0, 256, (7, 7, 3), np.uint8), (size[1], size[0]))
    for _ in range(size[0] * size[1] // 1000):
        x, y, radius = random.integers((0, 0, 2), (size[1], size[0], 8)).tolist()
        cv2.circle(photo, (x, y), radius, [int(random.choice([20, 235]))] * 3, cv2.FILLED, cv2.LINE_AA)
    return photo
