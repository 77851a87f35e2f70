import pytest

from mmcanon.errors import InputError
from mmcanon.files import read_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_however_they_are_saved(tmp_path, encoding, end):
    (tmp_path / "list.txt").write_bytes(end.join(["1 grün", "", "  2\tzwei Wörter ", ""]).encode(encoding))
    lines = read_lines(tmp_path / "list.txt")
    assert [(line.number, line.fields("id", "name")) for line in lines] == [
        (1, ["1", "grün"]),
        (3, ["2", "zwei Wörter"]),
    ]


def test_another_encoding_is_refused_with_its_line(tmp_path):
    (tmp_path / "list.txt").write_bytes("a\ngrün\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"list.txt, line 2: .*UTF-8"):
        read_lines(tmp_path / "list.txt")
