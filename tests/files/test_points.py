import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.errors import InputError
from mmcanon.files import read_heads


def read_points(path):
    return read_heads(path).points


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n30   4\n",
        "\ufeffx,y\r\n1.5, 2\r\n\r\n30,4\r\n,\r\n",
        "column\trow\n1.5\t2\n30\t4",
        "X;Y\n1,5;2\n30;4",
        'Heads\nname,y,x\n"a, b","2","1.5"\nc,4,30',
        "\tx\ty\n0\t1.5\t2\n1\t30\t4",
        " \tArea\tX\tY\n1\t0\t1.5\t2\n2\t0\t30\t4",
        "\t1.5 2\n\t30 4",
        "# id,y,x\n1 2 1.5\n2 4 30",
        "# x and y of each head\n1.5,2\n# and one more\n30,4",
        "Y [px] X [px]\n2 1.5\n4 30",
        "id,x_px,y_px\n0,1.5,2\n1,30,4",
        "index,axis-0,axis-1\n0,2,1.5\n1,4,30",
        'x,y,note\n1.5,2,"cap; red\nand blue"\n30,4,',
        "id,x,y\n1,1.5,2\n2,30,4\nTotal,31.5,6\n,,\n",
        "sep=;\n1,5;2\n30;4",
        "Heads in a.jpg,\n,\n1.5,2\n30,4",
        "# as in 1.5,2\n1.5,2\n30,4",
        "1.5 2 0.9\n30 4 0.8",
    ],
)
def test_points_read_the_same_however_they_are_saved(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    assert read_points(tmp_path / "points.csv").tolist() == [[1.5, 2], [30, 4]]


@pytest.mark.parametrize("text", ["", "x,y\n"])
def test_a_file_without_points(tmp_path, text):
    (tmp_path / "points.csv").write_text(text)
    assert read_points(tmp_path / "points.csv").shape == (0, 2)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("1,2\n3", 2),
        ("x,y\n\n3,nan", 3),
        ("1,two", 1),
        ("nan,nan\n1,2", 1),
        ("x,y\n#REF!,2", 2),
        ('"1,021",2', 1),
        ("0 0.5 0.4 0.02 0.03", 1),
        ("0 0.5 0.4 0.1 0.1 0.5 0.4 2", 1),
        ("7,120,40\n8,60,45", 1),
        ("120 40 16 16", 1),
        ("0,1\n120,40", 1),
        ("V1,V2\n120,40", 1),
        ("x (mm),y (mm)\n120,40", 1),
        ('"x" "y"\n"1" 120 40', 2),
        ("x\ty\n5\t6\n2,400\t7", 3),
        ("x;y\n5,5;6\n2.400;7", 3),
        ('x,y,note\n1,2,"tall\n3,4,\n5,6,short"', 2),
        ("1,2\n12,5,30,5", 2),
        ("#DIV/0!,2\n3,4", 1),
        ("1 2\n#N/A 4", 2),
        ("NA,NA\n1,2", 1),
        ("1\t2\t9\n\t4\t9", 2),
    ],
)
def test_a_malformed_row_is_reported_with_its_line(tmp_path, text, line):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=rf"points\.csv, line {line}:"):
        read_points(tmp_path / "points.csv")


@pytest.mark.parametrize("row", ["1.030,5;2,125", "1\xa0030,5;2,125", '"1,030.5";2.125', "1030,5;2,125"])
def test_thousands_that_can_be_told_from_decimals(tmp_path, row):
    (tmp_path / "points.csv").write_text(f"x;y\n{row}", encoding="utf-8")
    assert read_points(tmp_path / "points.csv").tolist() == [[1030.5, 2.125]]


def test_points_in_a_stack_of_images_are_refused(tmp_path):
    (path := tmp_path / "napari.csv").write_text("index,axis-0,axis-1,axis-2\n0,3,20,10")
    with pytest.raises(InputError, match="three axes"):
        read_points(path)


@given(
    st.lists(st.tuples(*[st.integers(8, 20_000).map(lambda quarters: quarters / 4)] * 2), max_size=5),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.booleans(),
)
def test_what_numpy_writes_reads_back(tmp_path_factory, points, separator, end, has_header):
    path = tmp_path_factory.getbasetemp() / "points.txt"
    np.savetxt(path, np.reshape(points, (-1, 2)), "%g", separator, end, f"x{separator}y" * has_header)
    assert list(map(tuple, read_points(path).tolist())) == points
