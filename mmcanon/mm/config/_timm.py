"""A config that tests one of timm's pretrained classifiers, with its own preprocessing."""

import difflib
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmpretrain.datasets import BaseDataset

from mmcanon.errors import InputError
from mmcanon.files import class_folders


def pretrained_config(name: str, option: str) -> Any:
    """What timm knows of the weights `timm/<model>`, which the user gave to this option."""
    import timm  # slow, and most configs do without it

    model_name = str(name).removeprefix("timm/")
    try:
        known = None if ":" in model_name else timm.get_pretrained_cfg(model_name, allow_unregistered=False)
    except RuntimeError:
        known = None
    if known is None or not known.has_weights:
        close = difflib.get_close_matches(model_name, timm.list_pretrained(), n=1)
        hint = f"did you mean timm/{close[0]}?" if close else "an example is timm/resnet18.a1_in1k"
        raise InputError(f"{option} {name} is not one of timm's pretrained models; {hint}")
    return known


def timm_config(name: str, data_root: str | None) -> Config:
    """`name` is `timm/<model>`, and `data_root` holds one folder for each class."""
    model_name, known = name.removeprefix("timm/"), pretrained_config(name, "--model")
    if not known.num_classes:
        raise InputError(f"{name} is not a pretrained timm classifier; an example is timm/resnet50.tv_in1k")
    if data_root is None:
        raise InputError("--model needs --data-root: the folder of test images")
    side, pillow = known.input_size[-1], {"backend": "pillow", "interpolation": known.interpolation}
    enlarged = int(side / known.crop_pct)
    squash = known.crop_mode == "squash"
    pipeline = [
        {"type": "mmcanon.LoadImage"},
        {"type": "Resize" if squash else "ResizeEdge", "scale": (enlarged, enlarged) if squash else enlarged, **pillow},
        {"type": "CenterCrop", "crop_size": side},
        {"type": "PackInputs"},
    ]
    mean, std = ([255 * value for value in values] for values in (known.mean, known.std))
    dataset = {"type": _ImageNetFolders, "data_root": data_root, "outputs": known.num_classes, "pipeline": pipeline}
    return Config(
        {
            "model": {"type": "TimmClassifier", "model_name": model_name, "pretrained": True},
            "data_preprocessor": {"mean": mean, "std": std, "to_rgb": True},
            "test_dataloader": {"batch_size": 32, "num_workers": 2, "dataset": dataset},
        }
    )


def timm_class_names(model: Any) -> list[str]:
    """Empty unless it classifies ImageNet."""
    from timm.data import ImageNetInfo, infer_imagenet_subset

    subset = infer_imagenet_subset(model)
    return [names.split(",")[0] for names in ImageNetInfo(subset).label_descriptions()] if subset else []


class _ImageNetFolders(BaseDataset):
    """Class folders named by WordNet id or by output index, or else one for each output in sorted order."""

    def __init__(self, data_root: str, outputs: int, pipeline: list[Any], **kwargs: Any) -> None:
        root = Path(data_root).expanduser()
        self._folder = root / "val" if (root / "val").is_dir() else root
        self._outputs = outputs
        super().__init__(ann_file="", pipeline=pipeline, test_mode=True, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        from timm.data import ImageNetInfo, infer_imagenet_subset

        images = class_folders(self._folder)
        subset = infer_imagenet_subset({"num_classes": self._outputs})
        namings = [ImageNetInfo(subset).label_names() if subset else [], [*map(str, range(self._outputs))], [*images]]
        for names in namings:
            if images and len(names) == self._outputs and set(images) <= set(names):
                labels = {name: label for label, name in enumerate(names)}
                return [{"img_path": str(path), "gt_label": labels[name]} for name in images for path in images[name]]
        raise InputError(
            f"The {len(images)} class folders of {self._folder} do not match the model's {self._outputs} outputs: "
            "name them by WordNet id (n01440764) or by output index"
        )
