import errno
import json

import pytest

from mmcanon.errors import InputError
from mmcanon.files import atomic_path, locked_folder, write_json, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "new" / "result.txt"
    write_text(target, "old")

    def fail_halfway():
        with atomic_path(target) as partial:
            partial.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_halfway()
    assert target.read_text() == "old"
    assert list(target.parent.iterdir()) == [target]


def test_json_holds_file_names_that_are_not_utf8(tmp_path):
    names = ["grün.jpg", b"gr\xfcn.jpg".decode(errors="surrogateescape")]
    write_json(tmp_path / "names.json", names)
    assert json.loads((tmp_path / "names.json").read_text(encoding="utf-8")) == names


def test_the_longest_legal_name_can_be_written(tmp_path):
    with atomic_path(target := tmp_path / f"{'蛾' * 83}.png") as partial:
        partial.write_text("moth")
    assert target.read_text() == "moth"


def test_a_file_has_one_writer_at_a_time(tmp_path):
    with atomic_path(target := tmp_path / "result.txt") as partial:
        partial.write_text("first")
        with pytest.raises(InputError, match="Another mmcanon run"):
            write_text(target, "second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_a_share_without_locks_is_written_to_and_left_tidy(code, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", flock)
    with locked_folder(tmp_path):
        write_text(tmp_path / "a.txt", "a")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "a"}
