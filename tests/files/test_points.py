import pytest

from mmcanon.errors import InputError
from mmcanon.files import read_points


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
        "# x y w h\n1.5 2 9 9\n30 4 9 9",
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
        ("1,2\n12,5,30,5", 2),
        ("NA,NA\n1,2", 1),
        ("1\t2\t9\n\t4\t9", 2),
    ],
)
def test_a_malformed_row_is_reported_with_its_line(tmp_path, text, line):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=rf"points\.csv, line {line}:"):
        read_points(tmp_path / "points.csv")
