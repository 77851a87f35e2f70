"""Copy EU-Moths into train/ and val/ class folders, as `mmcanon pretrain` and `mmcanon probe` read them.

python benchmarks/eumoths_folders.py data/eu-moths data/moths
"""

import argparse
import shutil
from pathlib import Path

from mmcanon.mm.datasets import EUMoths

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("source", type=Path)
parser.add_argument("out", type=Path, help="a new folder")
parser.add_argument("--tuning", action="store_true", help="test on fold 1, and leave out the published test fold")
arguments = parser.parse_args()

folds = {"fold": 1, "exclude_fold": 0} if arguments.tuning else {"fold": 0}
arguments.out.mkdir(parents=True)
for split, folder in (("train", "train"), ("test", "val")):
    dataset = EUMoths(arguments.source, split, **folds)
    for index in range(len(dataset)):
        path = Path(dataset.get_data_info(index)["img_path"])
        target = arguments.out / folder / path.parent.name
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target / path.name)
    print(f"{arguments.out / folder} holds {len(dataset)} images")
