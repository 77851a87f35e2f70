import os

import pytest

from mmcanon.errors import InputError, InputWarning
from mmcanon.files import class_folders


def test_all_that_may_be_a_photo_is_listed_or_named(tmp_path):
    for name in ("ant/1.AVIF", "ant/2.CR2", "ant/1.txt", "bee/deep/1.heic", "wasp/1.nef", "loose.jpg", "ant/.DS_Store"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with pytest.warns(InputWarning) as caught:
        assert class_folders(tmp_path) == {"ant": [tmp_path / "ant/1.AVIF"], "bee": [tmp_path / "bee/deep/1.heic"]}
    named = [str(warning.message).partition("): ")[2].replace(f"{tmp_path}{os.sep}", "") for warning in caught]
    assert named == ["ant/2.CR2; wasp/1.nef", "wasp", "loose.jpg"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read every folder")
def test_a_closed_class_folder_is_refused(tmp_path):
    (tmp_path / "ant").mkdir(mode=0)
    with pytest.raises(InputError, match="ant cannot be read"):
        class_folders(tmp_path)
