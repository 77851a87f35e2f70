import shutil
import tarfile
import unicodedata
from pathlib import Path

import pytest

from mmcanon.errors import InputError
from mmcanon.mm.datasets import ClassFolders, EUMoths, NABirds

MOTHS = {
    "images.txt": "0 grün/a b.jpg\n1 grün/ä.jpg\n2 rot/c.jpg\n3 rot/d.jpg\n",
    "labels.txt": "0\n0\n1\n1\n",
    "tr_ID.txt": "0\n1\n2\n3\n",
    "class_names.txt": "grün\nrot\n",
}
BIRDS = {
    "images.txt": "u1 0900/ä.jpg\nu2 0295/b.jpg\nu3 0900/c.jpg\n",
    "image_class_labels.txt": "u3 900\nu2 295\nu1 900\n",
    "train_test_split.txt": "u1 1\nu2 1\nu3 0\n",
    "classes.txt": "0 Birds\n295 Eider (Adult male)\n900 Jay\n",
}
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs": lambda text: "".join(line.replace(" ", "\t", 1) for line in text.splitlines(keepends=True)),
    "backslashes": lambda text: text.replace("/", "\\"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "no last newline": str.rstrip,
}


def write(root, lists, change=str):
    for name, text in lists.items():
        (root / name).write_bytes(change(text).encode())
    return root


def samples(dataset):
    infos = map(dataset.get_data_info, range(len(dataset)))
    return [(Path(info["img_path"]).relative_to(dataset.img_prefix).as_posix(), info["gt_label"]) for info in infos]


@pytest.mark.parametrize("change", [str, *SAVED_AS.values()], ids=["clean", *SAVED_AS])
def test_lists_read_the_same_however_they_were_saved(tmp_path, change):
    moths = EUMoths(write(tmp_path, MOTHS, change), "train")
    assert samples(moths) == [("grün/ä.jpg", 0), ("rot/c.jpg", 1), ("rot/d.jpg", 1)]
    assert samples(EUMoths(tmp_path, "test")) == [("grün/a b.jpg", 0)]
    assert moths.CLASSES == ("grün", "rot")
    birds = NABirds(write(tmp_path, BIRDS, change), "train")
    assert samples(birds) == [("0900/ä.jpg", 1), ("0295/b.jpg", 0)]
    assert birds.CLASSES == ("Eider (Adult male)", "Jay")


def test_a_decomposed_name_on_disk_is_found(tmp_path):
    image = write(tmp_path, MOTHS) / "images" / "grün" / unicodedata.normalize("NFD", "ä.jpg")
    image.parent.mkdir(parents=True)
    image.touch()
    assert Path(EUMoths(tmp_path, "train").get_data_info(0)["img_path"]).is_file()


def test_a_fold_can_be_kept_out_of_tuning(tmp_path):
    write(tmp_path, MOTHS)
    assert samples(EUMoths(tmp_path, "train", fold=2, exclude_fold=0)) == [("grün/ä.jpg", 0), ("rot/d.jpg", 1)]
    assert samples(EUMoths(tmp_path, "test", fold=2, exclude_fold=0)) == [("rot/c.jpg", 1)]


@pytest.mark.parametrize(
    ("kind", "name", "text", "message"),
    [
        (EUMoths, "labels.txt", "0\n0\n1\n", r"images.txt, line 4: labels.txt has 3 entries, but images.txt has 4"),
        (EUMoths, "tr_ID.txt", "0\n1\n2\n3\n0\n", r"tr_ID.txt, line 5: tr_ID.txt has 5 entries"),
        (EUMoths, "labels.txt", "0\n\nx\n1\n1\n", r"labels.txt, line 3: the label must be a whole number"),
        (EUMoths, "labels.txt", "0\n0\n1\n2\n", r"labels.txt, line 4: label 2 is not among the 2 classes"),
        (EUMoths, "tr_ID.txt", "0\n1\n2\n4\n", r"tr_ID.txt, line 4: the fold must be"),
        (EUMoths, "images.txt", "0 a.jpg\nb.jpg\n2 c.jpg\n3 d.jpg\n", r"images.txt, line 2: expected '<index> <path>'"),
        (EUMoths, "class_names.txt", "\n", r"class_names.txt is empty"),
        (NABirds, "train_test_split.txt", "u1 1\nu2 1\n", r"images.txt, line 3: train_test_split.txt has 2 entries"),
        (NABirds, "train_test_split.txt", "u1 1\nu2 1\nu4 0\n", r"images.txt, line 3: .* not in train_test_split"),
        (NABirds, "train_test_split.txt", "u1 1\nu2 2\nu3 0\n", r"train_test_split.txt, line 2: the split must be"),
        (NABirds, "image_class_labels.txt", "u1 900\nu1 900\nu3 900\n", r"labels.txt, line 2: u1 is already on line 1"),
        (NABirds, "image_class_labels.txt", "u1 900\nu2 7\nu3 900\n", r"labels.txt, line 2: class 7 is not in"),
    ],
)
def test_a_fault_in_a_list_is_named_with_file_and_line(tmp_path, kind, name, text, message):
    write(tmp_path, {**(MOTHS if kind is EUMoths else BIRDS), name: text})
    with pytest.raises(InputError, match=message):
        kind(tmp_path, "train")


@pytest.mark.parametrize(("kind", "source"), [(NABirds, "allaboutbirds.org"), (EUMoths, "eu-moths-dataset")])
def test_without_data_it_says_what_to_download_and_where_to_put_it(tmp_path, kind, source):
    with pytest.raises(InputError, match=rf"{tmp_path.name}.*Download.*{source}.*images.txt.*--data-root"):
        kind(tmp_path, "train")


def test_the_real_nabirds_lists(real_data, tmp_path):
    with tarfile.open(real_data / "nabirds-metadata.tar.xz") as archive:
        for member in archive:
            if member.isfile():
                (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    train, test = NABirds(tmp_path, "train"), NABirds(tmp_path, "test")
    assert (len(train.CLASSES), len(train), len(test)) == (555, 23_929, 24_633)
    assert set(train.get_gt_labels()) == set(range(555))


def test_the_real_moths(real_data):
    train, test = (EUMoths(real_data / "eu-moths", split) for split in ("train", "test"))
    assert (len(train.CLASSES), len(train), len(test)) == (200, 1653, 552)
    assert all(Path(train.img_prefix, path).is_file() for path, _ in samples(train) + samples(test))
    assert all(path.split("/")[0] == train.CLASSES[label] for path, label in samples(train))


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_class_folders_hold_out_a_seeded_share_wherever_they_lie(tmp_path):
    names = [f"{kind}/{number}.JPG" for kind in ("bee", "wasp") for number in range(10)] + ["rare/deep/1.png"]
    root = touch(tmp_path / "one", *names, ".DS_Store", "bee/._0.JPG", "bee/notes.txt", ".git/x.png", "empty/x.txt")
    train, val = (samples(ClassFolders(root, split)) for split in ("train", "val"))
    assert ClassFolders(root, "val").CLASSES == ("bee", "rare", "wasp")
    assert sorted(path for path, _ in train + val) == sorted(names)
    assert [label for _, label in val] == [0, 2, 2, 2]
    assert samples(ClassFolders(shutil.copytree(root, tmp_path / "two"), "test")) == val
    assert samples(ClassFolders(root, "val", seed=1)) != val


def test_class_folders_use_the_splits_that_exist(tmp_path):
    touch(tmp_path, "Train/a/1.png", "Train/b/1.png", "valid/b/2.png", "test/a/3.png")
    found = [samples(ClassFolders(tmp_path, split)) for split in ("train", "val", "test")]
    assert found == [[("a/1.png", 0), ("b/1.png", 1)], [("b/2.png", 1)], [("a/3.png", 0)]]


def test_a_class_may_be_called_train(tmp_path):
    assert ClassFolders(touch(tmp_path, "bus/1.png", "train/1.png")).CLASSES == ("bus", "train")


def test_a_test_folder_is_never_validated_on(tmp_path):
    touch(tmp_path, "train/a/1.png", "train/a/2.png", "train/b/1.png", "test/a/3.png")
    assert samples(ClassFolders(tmp_path, "val"))[0][0] in ("a/1.png", "a/2.png")
    assert samples(ClassFolders(tmp_path, "test")) == [("a/3.png", 0)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png", "2.png"], "two or more class folders"),
        (["train/a/1.png", "train/b/1.png", "val/c/1.png"], "c is not one of the classes"),
        (["a/1.png", "b/1.png"], "no images for the val split"),
    ],
)
def test_unusable_class_folders_are_explained(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        ClassFolders(touch(tmp_path, *names), "val")
