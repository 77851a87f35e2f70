import csv

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mmcanon.errors import InputError
from mmcanon.files import read_csv, write_csv


def read(path):
    return [(row.text("path"), row.number("angle")) for row in read_csv(path, ["path", "angle"])]


@given(st.lists(st.text("=+-@'\",; \t\r\naü1", max_size=5), max_size=5))
@example(["=1+1.jpg", "'=1+1.jpg", "'tis.jpg", " a.jpg", "蛾.png", "latin\udcfc.jpg"])
def test_text_reads_back_unchanged_and_is_never_a_formula(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_csv(path, ["path", "angle"], [(name, -1.5) for name in names])
    assert read(path) == [(name, -1.5) for name in names]
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for name, angle in list(csv.reader(file))[1:]:
            assert not name.startswith(("=", "+", "-", "@", "\t", "\r"))
            assert angle == "-1.5"


def test_excel_is_told_the_encoding(tmp_path):
    write_csv(tmp_path / "table.csv", ["path", "angle"], [("ü;=1", 2)])
    assert (tmp_path / "table.csv").read_bytes() == '\ufeffpath,angle\r\n"ü;=1",2\r\n'.encode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "path,angle\ngrün.jpg,-1.5\nb.jpg,20",
        "sep=;\r\nAngle;note;Path \r\n-1,5;a, b;grün.jpg\r\n;;\r\n20°;;b.jpg;\r\n",
        "My poses\r\rpath\tangle\rgrün.jpg\t-1,5\rb.jpg\t2E1\r",
        'angle, path\n"-1,5", "grün.jpg"\n20 , b.jpg\n',
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text, encoding):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    assert read(tmp_path / "table.csv") == [("grün.jpg", -1.5), ("b.jpg", 20)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,angle\n\na,#REF!", "line 3: the angle must be a number, found '#REF!'"),
        ("path,angle\na,nan", "line 2: the angle"),
        ("path,angle\na", "line 2: the angle"),
        ("path,angle\na,1,5", "line 2: 3 cells under 2 columns"),
        ("path,angle,angle\na,1,5", "line 1: two columns are named angle"),
        ('path,angle,note\na,1,"see\nb,2,', "line 2: a quote opens here"),
        pytest.param("path,angle\n" + "a" * 140_000 + ",1", "line 2: .* a cell is huge", id="huge cell"),
        ("file,angle\na,1", "names path and angle"),
        ("", "names path and angle"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(tmp_path / "table.csv")
