"""What lies past a limit is refused at once, in words that name the limit."""

import numpy as np
import pytest
from PIL import Image

import mmcanon
from mmcanon import limits
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.files import image_fault, read_image
from tests.support import ROOT, python


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train config --size 100000", "--size must be at most 4,096"),
        ("train config --batch-size 1000000000", "--batch-size must be at most 65,536"),
        ("demo --epochs 0", "--epochs must be 1 or more"),
        ("export model run --size 32 100000", "--size must be at most 4,096"),
        ("preview config --samples 1000000", "--samples must be at most 1,000"),
        ("preview a.png --magnitudes" + " 0.1" * 101, "--magnitudes takes at most 100 values"),
        ("explain run a.png --magnitude nan", "--magnitude must be a finite number"),
        ("robustness run --angles 1000000000", "--angles must be at most 3,600"),
        ("robustness run --suite rotoscale --scales 1,1e9", "--scales must be at most 20"),
        ("robustness run --suite rotoscale --scales 1:2:50 --angles 360", "must be at most 3,600, not 18,000"),
        ("make-pd a --out b --workers 100000", "--workers must be at most 256"),
    ],
    ids=lambda text: text[:30],
)
def test_an_absurd_option_is_refused_before_anything_is_read(line, message, capsys):
    assert main(line.split()) == 2
    assert message in capsys.readouterr().err


def test_a_range_of_scales_is_refused_before_it_is_listed(capsys):
    with pytest.raises(SystemExit):
        main(["robustness", "run", "--scales", "1:2:1e12"])
    assert "COUNT must be at most 100" in capsys.readouterr().err


@pytest.mark.parametrize("turn", [1, -1], ids=["wide", "tall"])
def test_a_long_receipt_is_read_but_a_thread_is_not(turn, tmp_path, trained):
    for name, size in (("receipt.png", (2000, 10)), ("thread.png", (2001, 10))):
        Image.new("RGB", size[::turn]).save(tmp_path / name)
    assert read_image(tmp_path / "receipt.png").shape[:2] == (10, 2000)[::turn]
    assert "at most 200 times the other" in image_fault(tmp_path / "thread.png")
    with pytest.raises(InputError, match="at most 200 times the other"):
        mmcanon.load(trained).predict(np.zeros((2, 20_000)[::turn], np.uint8))


def test_a_thin_image_is_refused_without_loading_torch(tmp_path):
    Image.new("RGB", (20_000, 2)).save(tmp_path / "thin.png")
    lines = [[name, "run.pth", "thin.png"] for name in ("predict", "explain")] + [["preview", "thin.png"]]
    program = f"import sys; from mmcanon.cli import main; assert [*map(main, {lines})] == [2] * 3"
    python("-c", f"import os; os.chdir({str(tmp_path)!r}); {program}; assert 'torch' not in sys.modules")


def test_the_manual_states_every_range():
    rows = (ROOT / "docs/limits.md").read_text(encoding="utf-8").splitlines()
    for name, (lowest, highest) in limits.OPTION_RANGES.items():
        assert any(f"`--{name.replace('_', '-')}`" in row and f"| {lowest:,} to {highest:,} |" in row for row in rows)
