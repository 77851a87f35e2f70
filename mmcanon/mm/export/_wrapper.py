"""A trained classifier as a function from one tensor to others, which is what an exporter can trace."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.transforms import CenterCrop
from mmpretrain.datasets.transforms import ResizeEdge
from mmpretrain.models import ClsHead, ImageClassifier, MultiLabelClsHead
from PIL import Image
from torch import Tensor, nn

from mmcanon import __version__
from mmcanon.errors import InputError
from mmcanon.files import without_local_paths
from mmcanon.geometry import Pose
from mmcanon.mm.compat import make_batch_size_dynamic
from mmcanon.mm.inference import TrainedModel
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import CircularMask, SquareResize, Step, loading_steps

_FORMAT_VERSION = 1
_OUTPUTS = {
    "scores": "(batch, classes): probabilities",
    "angle": "(batch,): how far the image is turned counter-clockwise, in degrees",
    "scale": "(batch,): how far it is enlarged",
    "confidence": "(batch,): in that pose, from 0 to 1",
}
_PLACE_OUTPUTS = {
    "shift": "(batch, 2): how far right of and below the centre the subject is, as a share of the shorter side",
    "mirror": "(batch,): 1 if the image is mirrored, else 0",
}


class ExportWrapper(nn.Module):
    """Takes RGB images from 0 to 255, as the test pipeline leaves them. `size` is for one that sets no size."""

    def __init__(self, trained: TrainedModel, size: Sequence[int] | None = None) -> None:
        super().__init__()
        self.model, self._trained = trained.model, trained
        head = getattr(self.model, "head", None)
        if not isinstance(self.model, ImageClassifier) or not isinstance(head, ClsHead | MultiLabelClsHead):
            raise InputError(f"Only a classifier with one head can be exported, not this {type(self.model).__name__}")
        self.shape = _input_shape(trained, size)
        self.outputs = ["scores"]
        make_batch_size_dynamic(self.model)
        self.requires_grad_(False).eval()
        if isinstance(self.model, CanonClassifier):
            scorer = self.model.canonicalizer.scorer
            self.outputs = [*_OUTPUTS, *(_PLACE_OUTPUTS if scorer.locates else ())]
            self.model.channels_last = False  # the runtime chooses its own layout
            scorer.freeze_for_export()

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        inputs = model.data_preprocessor({"inputs": self._trained.swap_colours(images)})["inputs"]
        if not isinstance(model, CanonClassifier):
            return (self._scores(model(inputs)),)
        scores, pose, confidence = model.canonicalizer.mean_over_poses(
            inputs, model.top_poses, lambda pose: self._scores(model.head(model.features(inputs, pose)))
        )
        return scores, *self._pose_outputs(pose, confidence)

    def reference(self, images: Tensor) -> list[Tensor]:
        """The same outputs, by MMPretrain's own route."""
        samples = self.model.test_step({"inputs": self._trained.swap_colours(images)})
        rows = [
            (sample.pred_score, *self._pose_outputs(sample.pred_pose, torch.tensor(sample.pose_confidence)))
            if "pred_pose" in sample
            else (sample.pred_score,)
            for sample in samples
        ]
        return [torch.stack(column) for column in zip(*rows, strict=True)]

    def description(self) -> dict[str, Any]:
        """All that a program needs to know to use the file."""
        colours = "RGB" if self.shape[0] == 3 else "grey"
        steps = self._trained.steps[loading_steps(self._trained.steps) : -1]
        return {
            "version": _FORMAT_VERSION,
            "made_by": f"mmcanon {__version__}",
            "input": f"images, float32 (batch, {', '.join(map(str, self.shape))}), {colours} from 0 to 255",
            "size": list(self.shape[1:]),
            "preprocessing": ["Turn the image upright by its EXIF orientation", *map(_in_words, steps)],
            "outputs": {name: (_OUTPUTS | _PLACE_OUTPUTS)[name] for name in self.outputs},
            "classes": list(self._trained.classes) or None,
        }

    def _pose_outputs(self, pose: Pose, confidence: Tensor) -> tuple[Tensor, ...]:
        place = (pose.shift, pose.mirror.float()) if "shift" in self.outputs else ()
        return pose.degrees, pose.scale, confidence, *place

    def _scores(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if isinstance(self.model.head, MultiLabelClsHead) else logits.softmax(dim=1)


def _input_shape(trained: TrainedModel, size: Sequence[int] | None) -> tuple[int, ...]:
    photos = Image.new("RGB", (640, 480)), Image.new("RGB", (300, 500))
    shapes = [tuple(trained.packed(trained.loaded(photo))["inputs"].shape) for photo in photos]
    if shapes[0] != shapes[1]:
        if size is None:
            raise InputError("The test pipeline leaves images in different sizes: choose one with --size H W")
        return shapes[0][0], *size
    if size is not None and tuple(size) != shapes[0][1:]:
        raise InputError(f"The test pipeline gives {shapes[0][1]} x {shapes[0][2]} images: change it, not --size")
    return shapes[0]


def _in_words(step: Step) -> str:
    if isinstance(step, SquareResize):
        return f"Resize the shorter side to {step.size} pixels, with antialiasing, and keep the middle square"
    if isinstance(step, CircularMask):
        return "Multiply each pixel by clip(min(height, width) / 2 - r, 0, 1), r being its distance from the centre"
    if isinstance(step, ResizeEdge):
        return f"Resize the {step.edge} edge to {step.scale} pixels ({step.backend}, {step.interpolation})"
    if isinstance(step, CenterCrop):
        return f"Keep the middle {step.crop_size[1]} x {step.crop_size[0]} pixels"
    return without_local_paths(f"Do as MMPretrain's {step!r}")
