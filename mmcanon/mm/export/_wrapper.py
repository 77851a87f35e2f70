"""A trained classifier as a function from one tensor to others, which is what an exporter can trace."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from mmcv.transforms import CenterCrop
from mmengine.config import Config
from mmengine.dataset import Compose
from mmpretrain.datasets.transforms import ResizeEdge
from mmpretrain.models import ClsHead, ImageClassifier, MultiLabelClsHead
from PIL import Image
from torch import Tensor, nn

from mmcanon import __version__
from mmcanon.canon import EscnnScorer
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.compat import make_batch_size_dynamic
from mmcanon.mm.config import leaf_configs
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import CircularMask, SquareResize, Step, loading_steps

from ._classifier import exportable_classifier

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
    """Takes RGB images from 0 to 255, as the test pipeline's `steps` leave them, each of this `shape`."""

    def __init__(
        self, model: ImageClassifier, shape: Sequence[int], steps: Sequence[Step], classes: Sequence[str]
    ) -> None:
        super().__init__()
        self.model = model
        self.shape = tuple(shape)
        self.outputs = ["scores"]
        if isinstance(model, CanonClassifier):
            self.outputs = [*_OUTPUTS, *(_PLACE_OUTPUTS if model.canonicalizer.scorer.locates else ())]
        self._preprocessing = [_in_words(step) for step in steps[loading_steps(steps) : -1]]
        self._carries_bgr = loading_steps(steps) > 0  # files load as BGR, but datasets that hold pixels hold RGB
        self._classes = list(classes) or None

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        model = self.model
        inputs = model.data_preprocessor(self._as_packed(images))["inputs"]
        if not isinstance(model, CanonClassifier):
            return (self._scores(model.extract_feat(inputs)),)
        scores, pose, confidence = model.canonicalizer.mean_over_poses(
            inputs, model.top_poses, lambda pose: self._scores(model._features(inputs, pose))
        )
        return scores, *self._pose_outputs(pose, confidence)

    def reference(self, images: Tensor) -> list[Tensor]:
        """The same outputs, by MMPretrain's own route."""
        samples = self.model.test_step(self._as_packed(images))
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
        return {
            "version": _FORMAT_VERSION,
            "made_by": f"mmcanon {__version__}",
            "input": f"images, float32 (batch, {', '.join(map(str, self.shape))}), {colours} from 0 to 255",
            "size": list(self.shape[1:]),
            "preprocessing": ["Turn the image upright by its EXIF orientation", *self._preprocessing],
            "outputs": {name: (_OUTPUTS | _PLACE_OUTPUTS)[name] for name in self.outputs},
            "classes": self._classes,
        }

    def _pose_outputs(self, pose: Pose, confidence: Tensor) -> tuple[Tensor, ...]:
        place = (pose.shift, pose.mirror.float()) if "shift" in self.outputs else ()
        return pose.degrees, pose.scale, confidence, *place

    def _as_packed(self, images: Tensor) -> dict[str, Tensor]:
        return {"inputs": images.flip(1) if self._carries_bgr else images}

    def _scores(self, features: Any) -> Tensor:
        logits = self.model.head(features)
        return logits.sigmoid() if isinstance(self.model.head, MultiLabelClsHead) else logits.softmax(dim=1)


def load_export_wrapper(config: Config, checkpoint: str, size: Sequence[int] | None = None) -> ExportWrapper:
    """On the CPU. The data need not be there, since the checkpoint names the classes."""
    if not config.get("test_dataloader"):
        raise InputError(f"{config.filename} has no test_dataloader, whose pipeline says what the model takes")
    model, _, classes, _ = exportable_classifier(config, checkpoint)
    if not isinstance(model.head, ClsHead | MultiLabelClsHead):
        raise InputError(f"Only a classifier with one head can be exported, and this has a {type(model.head).__name__}")
    if isinstance(model, CanonClassifier):
        model.channels_last = False  # the runtime chooses its own layout
    make_batch_size_dynamic(model)
    pipeline = Compose(next(leaf_configs(config.test_dataloader.dataset))["pipeline"])
    wrapper = (
        ExportWrapper(model, _input_shape(pipeline, size), pipeline.transforms, classes).requires_grad_(False).eval()
    )
    if isinstance(model, CanonClassifier) and isinstance(model.canonicalizer.scorer, EscnnScorer):
        model.canonicalizer.scorer._freeze_for_export()
    return wrapper


def _input_shape(pipeline: Compose, size: Sequence[int] | None) -> tuple[int, ...]:
    if not loading_steps(pipeline.transforms):  # the dataset holds its pixels
        pipeline = Compose([{"type": "LoadImageFromFile"}, *pipeline.transforms])
    shapes = []
    with tempfile.TemporaryDirectory() as folder:
        for photo_size in ((640, 480), (300, 500)):
            Image.new("RGB", photo_size).save(path := Path(folder, "photo.png"))
            shapes.append(tuple(pipeline({"img_path": str(path)})["inputs"].shape))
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
    return f"Do as MMPretrain's {step!r}"
