"""What each library's models take and give. No library is imported: a model is known by where its class is from."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from mmcanon.backbones import IMAGENET_MEAN, IMAGENET_STD
from mmcanon.canon.scorers import is_traced
from mmcanon.errors import InputError
from mmcanon.files import as_rgb, read_image
from mmcanon.geometry import Pose

from ._call import Call, Pixels
from ._declarations import Declaration, warped, warped_item
from ._turn import Turn

Run = Callable[[Call], tuple[Any, Pose]]
Kinds = dict[str, Declaration]

_FEATURES = ("encode_image", "extract_feat", "forward_features", "get_image_features")
_STEPS = ("test_step", "val_step")


def _plain(*names: str) -> Kinds:
    return dict.fromkeys(names, "plain")


def _shared(*names: str) -> Kinds:
    return dict.fromkeys(names, "shared")


class Adapter:
    """For a model of no known library. All that an adapter does not declare is left to the user."""

    methods: tuple[str, ...] = (*_FEATURES, *_STEPS, "generate", "predict", "track")  # which get upright images

    def __init__(self, model: Any) -> None:
        self.model = model

    def pixels(self) -> Pixels | None:
        """How the model says that its images are normalised. Those of any library may follow these conventions."""
        steps: Any = getattr(self.model, "data_preprocessor", None)
        if hasattr(steps, "std"):  # MMEngine's, for bytes that were read as BGR
            return Pixels.of(steps.mean / 255, steps.std / 255, is_bgr=not _swaps_channels(steps))
        for settings in (getattr(self.model, name, None) for name in ("preprocess_cfg", "pretrained_cfg")):
            if isinstance(settings, Mapping) and "mean" in settings and "std" in settings:  # OpenCLIP's and timm's
                return Pixels.of(settings["mean"], settings["std"])
        return None

    def inputs(self, call: Call) -> Kinds:
        return {}

    def outputs(self, call: Call, output: Any) -> Declaration:
        return None

    def around(self, run: Run, call: Call) -> tuple[Any, Pose]:
        """Make the call. An adapter may first bring it into a form that can be turned."""
        return run(call)

    def train(self, mode: bool) -> None:
        if mode:
            self.model.train()
        else:
            self.model.eval()


class Timm(Adapter):
    """Classifiers, `forward_features` and `features_only`."""

    def outputs(self, call: Call, output: Any) -> Declaration:
        if not getattr(self.model, call.method).__module__.startswith("timm."):
            return None
        layout = getattr(self.model, "output_fmt", "NCHW")
        kinds: dict[int, Declaration] = {2: "plain", 4: "channels-last map" if layout == "NHWC" else "map"}
        if _classes(self.model, "timm") & {"Beit", "Eva", "VisionTransformer"}:
            patch = self.model.patch_embed.patch_size[0]
            kinds[3] = partial(_warped_tokens, patch=patch, prefix=self.model.num_prefix_tokens)
        return _by_axes(output, kinds)


class OpenClip(Adapter):
    """The images' features, and then those of the texts, the scale and the bias."""

    def inputs(self, call: Call) -> Kinds:
        return {"text": "shared"}

    def outputs(self, call: Call, output: Any) -> Declaration:
        if call.method == "forward" and _classes(self.model, "open_clip") & {"CLIP", "CustomTextCLIP"}:
            return ("plain", "shared", "shared", "shared")
        return None


class Torchvision(Adapter):
    """Classifiers, segmenters, and detectors with their training targets."""

    _DETECTIONS: ClassVar[Kinds] = {
        "boxes": "xyxy",
        "keypoints": "xy",
        "masks": "map",
        **_plain("labels", "scores", "keypoints_scores", "image_id", "area", "iscrowd"),
    }

    @property
    def _detects(self) -> bool:
        return hasattr(getattr(self.model, "transform", None), "image_mean")

    def pixels(self) -> Pixels:
        return Pixels.of(0, 1) if self._detects else Pixels.of(IMAGENET_MEAN, IMAGENET_STD)

    def inputs(self, call: Call) -> Kinds:
        return {"targets": [self._DETECTIONS]} if self._detects else {}

    def outputs(self, call: Call, output: Any) -> Declaration:
        if not getattr(self.model, call.method).__module__.startswith("torchvision."):
            return None
        if self._detects:
            return "shared" if self.model.training else [self._DETECTIONS]
        return {"out": "map", "aux": "map", **_plain("logits", "aux_logits", "aux_logits1", "aux_logits2")}


class Transformers(Adapter):
    """One name means different things in different tasks, so the end of the class's name says which task it is."""

    _TARGETS: ClassVar[Kinds] = {
        "boxes": "relative cxcywh",
        "masks": "map",
        **_plain("class_labels", "size", "orig_size", "image_id", "area", "iscrowd"),
    }
    _DETECTIONS: ClassVar[Kinds] = {
        "pred_boxes": "relative cxcywh",
        "pred_masks": "map",
        "logits": "plain",
        # The steps on the way to those, which stay as they are for the upright image.
        **_plain("last_hidden_state", "encoder_last_hidden_state", "intermediate_hidden_states", "intermediate_logits"),
        **_plain("init_reference_points", "initial_reference_points", "intermediate_reference_points"),
        **_plain("enc_topk_logits", "enc_topk_bboxes", "enc_outputs_class", "enc_outputs_coord_logits"),
        **_plain("intermediate_predicted_corners"),
        **_shared("auxiliary_outputs", "denoising_meta_values"),
    }
    _TASKS: ClassVar[dict[tuple[str, ...], tuple[Kinds, Kinds]]] = {  # the inputs and the outputs
        ("ForImageClassification",): (_plain("labels"), _plain("logits")),
        ("ForObjectDetection", "DetrForSegmentation"): ({"labels": [_TARGETS]}, _DETECTIONS),
        ("ForSemanticSegmentation",): ({"labels": "map"}, {"logits": "map"}),
        ("ForDepthEstimation",): ({"labels": "map"}, {"predicted_depth": "map"}),
        ("CLIPModel", "SiglipModel", "CLIPVisionModelWithProjection"): (
            _shared("input_ids", "attention_mask"),
            _plain("logits_per_image", "image_embeds") | _shared("logits_per_text", "text_embeds", "text_model_output"),
        ),
    }
    _CONVOLUTIONAL = ("bit", "convnext", "convnextv2", "efficientnet", "mobilenet_v2", "regnet", "resnet")
    _CLASS_TOKENS: ClassVar[dict[str, int]] = {
        "beit": 1,
        "clip_vision_model": 1,
        "deit": 2,
        "dinov2": 1,
        "dinov2_with_registers": 1,
        "siglip_vision_model": 0,
        "vit": 1,
    }

    def inputs(self, call: Call) -> Kinds:
        return {"pixel_mask": _full_mask, "num_items_in_batch": "shared", **self._task()[0]}

    def outputs(self, call: Call, output: Any) -> Declaration:
        states = self._hidden_states()
        features = {"pooler_output": "plain", "last_hidden_state": states, "hidden_states": states}
        return {**features, "vision_model_output": features, **_shared("loss", "loss_dict"), **self._task()[1]}

    def around(self, run: Run, call: Call) -> tuple[Any, Pose]:
        if call.method != "forward" or call.arguments.get("return_dict", self.model.config.return_dict) is not False:
            return run(call)
        output, pose = run(call.given({"return_dict": True}))  # only their names tell the outputs apart
        return output.to_tuple(), pose

    def _task(self) -> tuple[Kinds, Kinds]:
        names = _classes(self.model, "transformers")
        for endings, task in self._TASKS.items():
            if any(name.endswith(endings) for name in names):
                return task
        return {}, {}

    def _hidden_states(self) -> Declaration:
        config = getattr(self.model.config, "vision_config", self.model.config)
        if config.model_type in self._CLASS_TOKENS:
            prefix = self._CLASS_TOKENS[config.model_type] + getattr(config, "num_register_tokens", 0)
            return partial(_warped_tokens, patch=config.patch_size, prefix=prefix)
        return "map" if config.model_type in self._CONVOLUTIONAL else None


class Ultralytics(Adapter):
    """A `YOLO` object or its like, which also takes files, PIL images and BGR arrays, and gives `Results`."""

    _ON_THE_MODEL_ALONE = ("benchmark", "embed", "export", "track", "val")
    methods = ("predict", *_ON_THE_MODEL_ALONE)
    _RESULTS: ClassVar[Kinds] = {
        "boxes": "xyxy",
        "keypoints": "xy",
        "obb": "cxcywhr",
        "masks": "map",
        "semantic_mask": "map",
        "depth": "map",
    }
    _UNFOLLOWED = ("embed", "save", "save_crop", "save_txt", "show", "stream", "visualize")

    def pixels(self) -> Pixels:
        return Pixels.of(0, 1)

    def inputs(self, call: Call) -> Kinds:
        return _shared("classes", "device", "imgsz")

    def outputs(self, call: Call, output: Any) -> Declaration:
        return [self._warped_result] if self._predicts else None

    def around(self, run: Run, call: Call) -> tuple[Any, Pose]:
        if not self._predicts:
            return run(call)
        if call.method in self._ON_THE_MODEL_ALONE:
            raise InputError(f"A wrapped YOLO cannot {call.method}: call model.{call.method}, which turns no images")
        for option in self._UNFOLLOWED:
            if call.arguments.get(option):
                raise InputError(f"Canonicalized cannot follow {option}: leave it out, and use the results it returns")
        self.train(False)  # as predicting does, but a model is checked before that
        if isinstance(call.images, Tensor):
            results, pose = run(call)
            photos = [_as_array((255 * image.flip(0)).clamp(0, 255)) for image in call.images]
        else:
            sources = call.images if isinstance(call.images, list | tuple) else [call.images]
            photos = [_read_bgr(source) for source in sources]
            results, pose = run(self._on_photos(call, photos))
            for result, source in zip(results, sources, strict=True):
                if isinstance(source, str | Path):
                    result.path = str(source)
        for result, photo in zip(results, photos, strict=True):
            result.orig_img = photo
        return results, pose

    def train(self, mode: bool) -> None:
        torch.nn.Module.train(self.model, mode)  # its own method starts a training run

    @property
    def _predicts(self) -> bool:
        return "Model" in _classes(self.model, "ultralytics")

    @staticmethod
    def _on_photos(call: Call, photos: list[np.ndarray]) -> Call:
        def predict(source: list[Tensor], **options: Any) -> Any:
            arrays = [_as_array(image) for image in source]
            return call.function(arrays, **options | {"retina_masks": True})  # other masks include the padding

        arguments = call.arguments | {call.key: [torch.tensor(photo).permute(2, 0, 1).float() for photo in photos]}
        return Call(call.method, predict, arguments, [call.key], call.key, Pixels.of(0, 1 / 255, is_bgr=True))

    def _warped_result(self, result: Any, turn: Turn) -> Any:
        moved = copy.copy(result)
        moved.orig_shape = turn.output_size
        for name, kind in self._RESULTS.items():
            if (part := getattr(result, name, None)) is not None:
                values = warped_item(part.data.bool() if name == "masks" else part.data, kind, turn)
                setattr(moved, name, type(part)(values.to(part.data.dtype), turn.output_size))
        return moved


class MM(Adapter):
    """MMPretrain, MMDetection and MMSegmentation, whose `test_step` takes what the test pipeline packs."""

    _PLAIN = ("gt_label", "gt_score", "pred_label", "pred_score")
    _TRUTH = ("gt_instances", "ignored_instances", "gt_sem_seg")
    _PREDICTIONS: ClassVar[dict[str, Kinds]] = {
        "pred_instances": {"bboxes": "xyxy", "masks": "map", **_plain("labels", "scores", "label_names")},
        "pred_sem_seg": {"data": "map"},
        "seg_logits": {"data": "map"},
    }
    _PAIRS = ("img_shape", "ori_shape", "pad_shape", "batch_input_shape", "scale_factor")

    def inputs(self, call: Call) -> Kinds:
        return {"data_samples": [partial(self._given_sample, trains=call.arguments.get("mode") == "loss")]}

    def outputs(self, call: Call, output: Any) -> Declaration:
        mode = call.arguments.get("mode", "tensor")
        if mode == "loss":
            return "shared"
        if mode == "predict" or call.method in ("predict", *_STEPS):
            return [self._warped_sample]
        return _by_axes(output, {2: "plain", 4: "map" if self._has_maps else None})

    def around(self, run: Run, call: Call) -> tuple[Any, Pose]:
        if call.method not in _STEPS:
            return run(call)
        packed = call.images["inputs"]

        def step(inputs: Any, **others: Any) -> Any:
            return call.function({"inputs": inputs if isinstance(packed, Tensor) else list(inputs), **others})

        images: Any = [image.float() for image in packed]
        if len({image.shape for image in images}) == 1:  # turning some of a list would have the model pad them all
            images = torch.stack(images)
        pixels = Pixels.of(0, 1 / 255, is_bgr=call.pixels.is_bgr != _swaps_channels(self.model.data_preprocessor))
        return run(Call(call.method, step, call.images | {"inputs": images}, ["inputs"], "inputs", pixels))

    @property
    def _has_maps(self) -> bool:
        """A detector's raw maps hold offsets, which would still point the upright way."""
        return bool(_classes(self.model, "mmpretrain") or _classes(self.model, "mmseg"))

    def _given_sample(self, sample: Any, turn: Turn, trains: bool) -> Any:
        """The truth stays in the given frame, where the metrics need it."""
        if trains and (targets := set(sample.keys()) & set(self._TRUTH)):
            raise InputError(
                f"Canonicalized cannot turn the targets in {min(targets)}: call the model itself to train it"
            )
        if not _classes(sample, "mmpretrain"):
            size = np.multiply(sample.get("ori_shape", turn.size)[:2], np.flip(sample.get("scale_factor", 1)))
            is_placed = sample.get("flip") or "input_center" in sample
            if is_placed or not np.allclose(size, turn.size, atol=1):
                raise InputError(
                    "A padded, cropped or flipped image cannot be turned: only resize it, and call test_step"
                )
        return self._warped_sample(sample, turn)

    def _warped_sample(self, sample: Any, turn: Turn) -> Any:
        moved, frame = sample.clone(), sample.get("ori_shape", turn.size)[:2]
        moved.set_metainfo(
            {name: turn.turned(sample.get(name)) for name in self._PAIRS if np.size(sample.get(name)) == 2}
        )
        for name, part in sample.items():
            if name in self._PLAIN or name in self._TRUTH:
                continue
            if name not in self._PREDICTIONS or not set(part.keys()) <= set(self._PREDICTIONS[name]):
                raise InputError(f"Canonicalized does not know what a sample's {name} holds: use canonicalizer.align")
            values = warped_item(dict(part.items()), self._PREDICTIONS[name], turn, frame)
            moved.set_data({name: type(part)(metainfo=part.metainfo, **values)})
        return moved


_ADAPTERS = {
    "timm.models": Timm,
    "open_clip": OpenClip,
    "torchvision.models": Torchvision,
    "transformers.modeling_utils": Transformers,
    "ultralytics": Ultralytics,
    "mmengine.model": MM,
}


def adapter_for(model: torch.nn.Module) -> Adapter:
    for package, adapter in _ADAPTERS.items():
        if _classes(model, package):
            return adapter(model)
    return Adapter(model)


def _classes(value: Any, package: str) -> set[str]:
    """The names of the value's class and its bases, as far as they are from this package."""
    return {kind.__name__ for kind in type(value).__mro__ if f"{kind.__module__}.".startswith(f"{package}.")}


def _by_axes(output: Any, kinds: Mapping[int, Declaration]) -> Declaration:
    """For a library in which a tensor's number of axes says what it is."""
    if isinstance(output, list | tuple):
        return tuple(_by_axes(part, kinds) for part in output)
    return kinds.get(output.ndim) if isinstance(output, Tensor) else None


def _warped_tokens(tokens: Tensor, turn: Turn, patch: int, prefix: int) -> Tensor:
    """A vision transformer's (n, tokens, channels): class tokens, and then the patches row by row."""
    grid = turn.size[0] // patch, turn.size[1] // patch
    if tokens.shape[1] != prefix + grid[0] * grid[1]:
        raise InputError(
            f"These {tokens.shape[1]} tokens fit no grid of patches: declare them 'plain' to keep their order"
        )
    patches = warped(tokens[:, prefix:].unflatten(1, grid), "channels-last map", turn)
    return torch.cat([tokens[:, :prefix], patches.flatten(1, 2)], dim=1)


def _full_mask(mask: Tensor, turn: Turn) -> Tensor:
    if not is_traced() and not mask.all():
        raise InputError("A padded batch cannot be turned: pass one image at a time, or use canonicalizer.align first")
    return mask.transpose(1, 2) if turn.is_sideways else mask


def _as_array(image: Tensor) -> np.ndarray:
    return image.round().byte().permute(1, 2, 0).contiguous().numpy(force=True)


def _read_bgr(source: Any) -> np.ndarray:
    if isinstance(source, str | Path):
        return read_image(source)[..., ::-1].copy()
    if isinstance(source, Image.Image):
        return as_rgb(source)[..., ::-1].copy()
    if isinstance(source, np.ndarray) and source.dtype == np.uint8 and source.ndim == 3:
        return np.ascontiguousarray(source)
    raise InputError("A wrapped YOLO takes a batch of tensors, or image files, PIL images or (h, w, 3) arrays of bytes")


def _swaps_channels(steps: Any) -> bool:
    """Each MM package has its own name for it."""
    return any(getattr(steps, name, False) for name in ("to_rgb", "channel_conversion", "_channel_conversion"))
