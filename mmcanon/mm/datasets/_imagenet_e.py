"""ImageNet-E (Li et al., 2023)."""

from pathlib import Path
from typing import Any

from mmcanon.errors import InputError
from mmcanon.files import image_files
from mmcanon.registry import DATASETS

from ._split_dataset import SplitDataset

IMAGENET_E_ORIGINALS = "ori"


@DATASETS.register_module()
class ImageNetE(SplitDataset):
    """The images of one `subset` folder, labelled by `labels.txt`. `'ori'` holds the unchanged ones."""

    SPLITS = ("test",)
    HOW_TO_GET = "That folder should hold ImageNet-E: labels.txt, ori/ and one folder for each subset."

    def __init__(
        self, data_root: str | Path, split: str = "test", subset: str = IMAGENET_E_ORIGINALS, **kwargs: Any
    ) -> None:
        super().__init__(data_root, split, subset, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        lines = self._read("labels.txt")
        images = {path.stem: path for path in image_files(Path(self.img_prefix))}  # some subsets are PNG
        samples = []
        for line in lines:
            name, label = line.fields("image", "class")
            index = line.integer(label, "class")
            if not 0 <= index < 1000:
                raise line.error(f"the class must be an ImageNet index from 0 to 999, found {index}")
            if Path(name).stem not in images:
                raise InputError(f"{self.img_prefix} has no {name} (listed in {line.place})")
            samples.append({"img_path": str(images[Path(name).stem]), "gt_label": index, "listed_at": line.place})
        return samples
