"""`mmcanon train` as a newcomer runs it: plain flags, a short console and a report."""

import contextlib
import html
import io
import json
import re
import shlex
import shutil
from pathlib import Path

import mmpretrain
import pytest
import torch
from mmengine.device import get_device
from mmpretrain.evaluation import Accuracy
from mmpretrain.registry import METRICS

from mmcanon.cli import main
from mmcanon.mm.engine import ImageCacheHook
from tests.support import assert_same_checkpoints, log_of, tiny_config, train

FLAGS = ["--epochs", "2", "--size", "40", "--batch-size", "7", "--backbone", "timm/test_resnet.r160_in1k"]
NO_DOWNLOAD = ["--cfg-options", "model.backbone.pretrained=False"]
HOSTILE = "<b>&$x$[red]"


def printed_by(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main(list(map(str, arguments))) == 0
    return printed.getvalue()


@pytest.fixture(scope="module")
def run(specimens, tmp_path_factory):
    """The data, the work folder and what was printed. One class has a name that means something in HTML."""
    data, work_dir = tmp_path_factory.mktemp("my data"), tmp_path_factory.mktemp("my run")
    for split in ("train", "val"):
        shutil.copytree(specimens / split, data / split)
        (data / split / "species_00").rename(data / split / HOSTILE)
    places = ["--data-root", data, "--work-dir", work_dir, "--device", "cpu"]
    return data, work_dir, printed_by("train", "canon/folder_boot", *places, *FLAGS, *NO_DOWNLOAD)


def test_the_console_is_short_and_the_log_is_whole(run):
    _, work_dir, printed = run
    lines = printed.splitlines()
    assert lines[2] == "Data      21 training images in 3 classes, at 40 px; 6 to validate on"
    assert lines[6].startswith("Epoch 1/2, step 1/3: loss ")
    assert len(lines) < 20
    assert "\x1b" not in printed
    for said in ("Bootstrap after epoch 2", "Validation: accuracy/top1", "No common pose was found", "report.html"):
        assert said in printed
    assert "test_pipeline = [" in log_of(work_dir)
    assert "brief_console" not in (work_dir / "folder_boot.py").read_text()


def test_the_report_stands_alone_and_keeps_names_as_text(run):
    page = (run[1] / "report.html").read_text()
    result = json.loads((run[1] / "history.json").read_text())["validations"][-1]["accuracy/top1"]
    assert f">{result:.2f}<" in page
    assert f"got {round(6 * (1 - result / 100))} of 6 validation images wrong" in page
    assert re.findall("<h2>(.*?)</h2>", page)[-3:] == ["Curves", "Worst mistakes", "Poses before and after"]
    assert HOSTILE not in page
    assert html.escape(HOSTILE) in page
    assert all(link.startswith("data:image/") for link in re.findall(r'(?:src|href)="(.*?)"', page))


@METRICS.register_module()
class PeaksEarly(Accuracy):
    def __init__(self, **options):
        super().__init__(**options)
        self.scores = iter([40.0, 70.0, 55.0])

    def compute_metrics(self, results):
        return {"top1": next(self.scores)}


BEST = "best_accuracy_top1_epoch_2.pth"


def report_of_an_early_peak(data, work_dir, *more):
    options = ["val_evaluator.type=PeaksEarly", "train_cfg.val_interval=1"]
    for option in ("save_best=accuracy/top1", "interval=1", "max_keep_ckpts=2"):
        options.append(f"default_hooks.checkpoint.{option}")
    places = ["--data-root", data, "--work-dir", work_dir]
    printed_by("train", "mobius/folder", *places, *FLAGS, "--epochs", 3, *more, *NO_DOWNLOAD, *options)
    page = (work_dir / "report.html").read_text()
    return page, re.findall(r'<td class="figure">(.*?)<', page)


@pytest.fixture(scope="module")
def early_peak(specimens, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("early peak")
    return work_dir, *report_of_an_early_peak(specimens, work_dir)


def test_the_report_gives_the_figures_of_the_checkpoint_that_it_names(early_peak):
    _, page, figures = early_peak
    assert BEST in page
    assert "those of the checkpoint above, from epoch 2." in page
    assert figures == ["70.00"]


def test_the_report_says_when_it_lacks_the_figures_of_its_checkpoint(early_peak, specimens, tmp_path):
    page, figures = report_of_an_early_peak(specimens, tmp_path, "--resume", early_peak[0] / "epoch_2.pth")
    assert BEST in page
    assert "from epoch 2, for which this work folder holds no figures" in page
    assert figures == ["40.00"]


@pytest.mark.parametrize(("is_damaged", "figure"), [(False, "70.00"), (True, "55.00")])
def test_the_report_of_a_copied_run_names_its_own_best_checkpoint(
    is_damaged, figure, early_peak, specimens, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    copy = shutil.copytree(early_peak[0], tmp_path / "copy", ignore=shutil.ignore_patterns("report.html"))
    if is_damaged:
        (copy / BEST).write_bytes(b"")
    page, figures = report_of_an_early_peak(specimens, copy, "--resume")
    assert str(Path("copy", BEST)) in page
    assert figures == [figure]


def test_the_commands_of_the_report_run(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = re.findall("<pre>(.*?)</pre>", (run[1] / "report.html").read_text())
    whole = {f".../{folder.name}": folder for folder in (run[1], run[0] / "val")}  # what the page leaves out
    lines = (shlex.split(html.unescape(command)) for command in shown)
    commands = {words[1]: [whole.get(word, word) for word in words[1:]] for words in lines}
    assert list(commands) == ["test", "predict", "robustness", "export"]
    assert "accuracy/top1" in printed_by(*commands["test"], "--work-dir", "test")
    assert "Classified 6 images" in printed_by(*commands["predict"], "--no-pictures")
    assert "never changes" in printed_by(*commands["robustness"], "--angles", "2", "--out", "robustness")


def test_a_test_prints_its_metrics_and_logs_the_rest(run, tmp_path):
    test = ["test", run[1] / "folder_boot.py", run[1] / "epoch_2.pth", "--work-dir", tmp_path]
    *start, result = printed_by(*test).splitlines()
    assert [line.split()[0] for line in start] == ["Log", "Loaded", "Testing"]
    assert re.fullmatch(r"accuracy/top1: \d+\.\d{4}", result)
    assert result in log_of(tmp_path)
    assert "test_pipeline = [" in log_of(tmp_path)
    assert "Epoch(test)" in printed_by(*test, "--verbose")


def test_the_shipped_config_needs_no_flags_with_the_checkpoint(run, tmp_path, capsys):
    data, work_dir, _ = run
    model, out = ["canon/folder_boot", work_dir / "epoch_2.pth"], tmp_path / "metrics.json"
    printed_by("test", *model, "--data-root", data, "--work-dir", tmp_path, "--out", out, "--out-item", "metrics")
    validated = json.loads((work_dir / "history.json").read_text())["validations"][-1]
    assert json.loads(out.read_text())["accuracy/top1"] == validated["accuracy/top1"]
    assert "Using --size 40 --backbone timm/test_resnet.r160_in1k, as in training" in capsys.readouterr().err
    assert "(batch, 3, 40, 40)" in printed_by("export", "model", *model, "--out", tmp_path / "a.pt2", "--size", 40, 40)


def test_resuming_needs_no_flags_and_refuses_others(run, tmp_path, capsys):
    data, work_dir, _ = run
    copied = shutil.copytree(work_dir, tmp_path / "copied")
    (copied / "epoch_2.pth").unlink()
    (copied / "last_checkpoint").write_text(str(copied / "epoch_1.pth"))
    resume = ["train", "canon/folder_boot", "--data-root", str(data), "--work-dir", str(copied), "--resume"]
    assert main([*resume, "--epochs", "5"]) == 2
    assert "started with --epochs 2" in capsys.readouterr().err
    printed_by(*resume, "--device", "cpu", *NO_DOWNLOAD)
    assert_same_checkpoints(work_dir / "epoch_2.pth", copied / "epoch_2.pth")
    assert (copied / "history.json").read_text() == (work_dir / "history.json").read_text()


def test_a_stock_config_takes_the_flags_and_a_failed_report_loses_nothing(specimens, tmp_path, monkeypatch):
    base = Path(mmpretrain.__file__).parent / ".mim/configs/resnet/resnet18_8xb32_in1k.py"
    (config := tmp_path / "mine.py").write_text(
        f"_base_ = [{str(base)!r}]\n"
        "model = dict(head=dict(num_classes=3, topk=(1,)))\n"
        "train_dataloader = val_dataloader = dict(num_workers=0, dataset=dict(type='mmcanon.ClassFolders'))\n"
        "val_evaluator = dict(topk=(1,))\n"
    )
    monkeypatch.setattr("mmcanon.mm.engine._report.save_training_page", lambda *_: 1 / 0)
    printed = printed_by(
        "train", config, "--data-root", specimens, "--work-dir", tmp_path / "run", *FLAGS, *NO_DOWNLOAD
    )
    assert "Warning: Could not make the report" in printed
    rate = torch.load(tmp_path / "run/epoch_2.pth", weights_only=True)["optimizer"]["param_groups"][0]["lr"]
    assert rate == pytest.approx(0.1 * 7 / 32 / 1000)


def test_without_bfloat16_amp_says_so_and_changes_nothing(specimens, trained, tmp_path, monkeypatch):
    if get_device() != "cpu":
        pytest.skip("the run to compare with was on a GPU")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX512_CORE")
    printed = printed_by("train", trained / "tiny_specimens_boot.py", "--work-dir", tmp_path, "--amp", "--verbose")
    assert "Staying in float32" in printed
    assert "Epoch(train)" in printed
    assert_same_checkpoints(trained / "epoch_2.pth", tmp_path / "epoch_2.pth")


def test_the_image_cache_stays_within_its_size_and_changes_nothing(specimens, trained, tmp_path, monkeypatch):
    kept = []
    monkeypatch.setattr(ImageCacheHook, "after_train", lambda hook, runner: kept.extend(hook._images.values()))
    train(tiny_config(specimens, tmp_path, default_hooks__image_cache__megabytes=0.1))
    assert 0 < sum(image.nbytes for image in kept) <= 1e5
    assert_same_checkpoints(trained / "epoch_2.pth", tmp_path / "epoch_2.pth")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--device gpu", "device 'gpu'"),
        ("--device meta", "device 'meta'"),
        ("--device cpu:0 --launcher mpi", "several"),
    ],
)
def test_a_device_that_cannot_train_is_refused(flags, cause, capsys, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    assert main(["train", "canon/folder_boot", *flags.split()]) == 2
    assert cause in capsys.readouterr().err
