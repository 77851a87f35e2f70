import pytest
from PIL import Image

from mmcanon.errors import InputError, InputWarning
from mmcanon.ssl.training._loading import labelled_images, pretraining_images


def touch(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        for name in ("1.png", "2.png"):
            (root / folder / name).touch()
    return root


def test_a_class_may_be_called_train(tmp_path):
    touch(tmp_path, "bus", "train", "train/@eaDir")
    assert len(pretraining_images(tmp_path)) == 4
    assert labelled_images(tmp_path)[0] == ["bus", "train"]


def test_flat_splits_keep_the_test_images_unseen_and_are_no_classes(tmp_path):
    (touch(tmp_path, "train", "test") / "annotations").mkdir()
    assert pretraining_images(tmp_path) == [tmp_path / "train/1.png", tmp_path / "train/2.png"]
    with pytest.raises(InputError, match="needs labels"):
        labelled_images(tmp_path)


def test_a_test_folder_beside_the_classes_is_refused_except_in_an_earlier_run(tmp_path):
    touch(tmp_path, "a", "b", "test/a")
    for listing in (pretraining_images, labelled_images):
        with pytest.raises(InputError, match="named like a split"):
            listing(tmp_path)
    assert labelled_images(tmp_path, split_version=1)[0] == ["a", "b", "test"]


def test_a_probe_scores_no_copy_of_a_training_image(tmp_path):
    touch(tmp_path, "train/a", "train/b", "val/b")
    Image.radial_gradient("L").save(tmp_path / "train/b/1.png")
    Image.radial_gradient("L").resize((99, 99)).save(tmp_path / "val/b/2.png")
    with pytest.warns(InputWarning, match="1 of 2"):
        assert labelled_images(tmp_path)[2] == ([tmp_path / "val/b/1.png"], [1])


def test_a_probe_prefers_val_to_test(tmp_path):
    _, _, test = labelled_images(touch(tmp_path, "train/a", "train/b", "val/b", "test"))
    assert test == ([tmp_path / "val/b/1.png", tmp_path / "val/b/2.png"], [1, 1])
