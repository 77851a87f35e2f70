import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mmcanon.errors import InputError
from mmcanon.files import read_json, read_lines, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_keep_their_numbers_however_they_are_saved(tmp_path, encoding, end):
    (tmp_path / "list.txt").write_bytes(end.join(["1 grün", "", "  2\tzwei Wörter ", ""]).encode(encoding))
    lines = read_lines(tmp_path / "list.txt")
    assert [(line.number, line.fields("id", "name")) for line in lines] == [
        (1, ["1", "grün"]),
        (3, ["2", "zwei Wörter"]),
    ]


@example("20°", "utf-8")
@example("", "utf-16")
@given(st.text().filter(lambda text: not text.startswith("\ufeff")), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    (path := tmp_path_factory.getbasetemp() / "text.txt").write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("text", ["[" * 100_000, "1" * 5000, "<html>", ""])
def test_json_that_cannot_be_parsed_is_named(tmp_path, text):
    (tmp_path / "odd.json").write_text(text)
    with pytest.raises(InputError, match=r"odd\.json"):
        read_json(tmp_path / "odd.json")
