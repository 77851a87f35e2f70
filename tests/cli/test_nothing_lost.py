"""A full disk, a second run and a diverging loss each end in one line, and cost nothing that was there."""

import resource
import shutil
from contextlib import contextmanager

import pytest
import torch
from mmengine.hooks import Hook
from PIL import Image

from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.files import image_fault, image_files, locked_folder
from mmcanon.mm.engine import build_runner
from tests.ssl.support import pretrain_arguments
from tests.support import log_of, tiny_config, train


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.dont_write_bytecode", True)  # Python would keep a cut-off .pyc, and fail on it later
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Noise, so that a JPEG of it exceeds the limit."""
    root = tmp_path_factory.mktemp("noise")
    for name in (f"{label}/{number}.jpg" for label in "ab" for number in range(4)):
        (root / name).parent.mkdir(exist_ok=True)
        Image.effect_noise((160, 120), 80).convert("RGB").save(root / name)
    return root


@pytest.mark.parametrize("command", ["train", "predict", "align", "make-pd", "pretrain", "robustness"])
def test_a_rerun_completes_what_a_second_run_or_a_full_disk_stopped(command, trained, photos, tmp_path, capsys):
    config, checkpoint, out = trained / "tiny_specimens_boot.py", trained / "epoch_2.pth", tmp_path / "out"
    arguments, result = {
        "train": (["train", config, "--work-dir", out, "--cfg-options", "train_cfg.max_epochs=1"], "epoch_1.pth"),
        "predict": (["predict", config, checkpoint, photos, "--out", out], "labels.csv"),
        "align": (
            ["align", photos, "--out", out, "--scorer", "polar", "--epochs", 1, "--write-images", "--accept"],
            "aligned/b",
        ),
        "make-pd": (["make-pd", photos, "--out", out], "PD-BI/b/3.jpg"),
        "pretrain": (pretrain_arguments("simclr", photos, out, "--epochs 1"), "last.ckpt"),
        "robustness": (["robustness", config, checkpoint, "--out", out, "--angles", 2], "polar.png"),
    }[command]
    limit = 15_000 if command == "train" else 8000
    for obstacle, cause in (
        (locked_folder(out), "Another mmcanon run"),
        (file_size_limit(limit), "too large|has room"),
    ):
        with obstacle:
            status = main(list(map(str, arguments)))
        error = capsys.readouterr().err
        assert (status, "Traceback" in error, (out / result).exists()) == (2, False, False)
        assert any(part in error.splitlines()[-1] for part in cause.split("|"))
    assert main(list(map(str, arguments))) == 0
    assert (out / result).exists()
    assert not [path for path in out.rglob("*.jpg") if image_fault(path)]


def test_an_export_that_fills_the_disk_keeps_the_earlier_one(trained, tmp_path, capsys):
    (out := tmp_path / "model.pt2").write_bytes(b"earlier")
    run = trained / "tiny_specimens_boot.py", trained / "epoch_2.pth"
    with file_size_limit(40_000):
        status = main(["export", "model", *map(str, run), "--out", str(out), "--overwrite", "--size", "64", "64"])
    assert (status, contents(tmp_path)) == (2, {"model.pt2": b"earlier"})
    assert f"Cannot write {out}: File too large. Make room" in capsys.readouterr().err


def test_a_finished_run_is_moved_aside_but_not_by_a_mistake_or_a_test(trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    (run / "mine.pth").write_text("mine")
    before, config = contents(run), [str(trained / "tiny_specimens_boot.py"), "--work-dir", str(run), "--cfg-options"]
    assert main(["train", *config, "model.head.num_classes=2"]) == 2
    assert main(["test", config[0], str(run / "epoch_2.pth"), *config[1:], "test_dataloader.batch_size=1"]) == 0
    assert contents(run) == before
    assert main(["train", *config, "train_cfg.max_epochs=1", f"load_from={run / 'epoch_2.pth'}"]) == 0
    assert sorted(contents(run, "*.pth")) == ["epoch_1.pth", "mine.pth"]
    assert contents(run / "earlier-runs/1") | {"mine.pth": b"mine"} == before


def test_two_runs_that_start_in_the_same_second_keep_their_own_logs(specimens, tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "20240101_120000")
    for name in ("first", "second"):
        build_runner(tiny_config(specimens, tmp_path / name)).logger.info(f"the {name} run")
    assert "the second run" in log_of(tmp_path / "second")
    assert "the second run" not in log_of(tmp_path / "first")


def test_resuming_from_an_older_checkpoint_keeps_the_later_ones(trained, specimens, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    train(tiny_config(specimens, run, resume=True, load_from=str(run / "epoch_1.pth")))
    assert contents(run / "earlier-runs/1", "*.pth") == contents(trained, "*.pth")
    assert sorted(contents(run, "*.pth")) == ["epoch_1.pth", "epoch_2.pth"]


@pytest.mark.parametrize("change", ["renamed", "replaced"])
def test_a_plain_run_resumes_on_moved_data_but_not_on_other_data(specimens, tmp_path, change):
    def run(data, epochs):
        options = {"resume": True, "train_cfg__max_epochs": epochs}
        return train(tiny_config(data, tmp_path / "run", "canon/tiny_specimens_vanilla", **options))

    run(specimens, 1)
    moved = shutil.copytree(specimens, tmp_path / "moved")
    assert run(moved, 2).epoch == 2
    first, second = image_files(moved / "train")[:2]
    first.rename(first.with_stem("new")) if change == "renamed" else shutil.copy(second, first)
    with pytest.raises(InputError, match="other images or labels"):
        run(moved, 3)


class Spoil(Hook):
    priority = "HIGH"

    def __init__(self, step):
        self.step = step

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        if (runner.epoch, batch_idx) == (1, self.step):
            runner.model.head.fc.weight.data.fill_(torch.nan)


@pytest.mark.parametrize("step", [0, 5], ids=["in the loss", "in the last step"])
def test_a_run_that_diverges_stops_and_keeps_its_good_checkpoints(specimens, tmp_path, step):
    config = tiny_config(specimens, tmp_path, train_cfg__val_interval=1)
    config.default_hooks.checkpoint.update(max_keep_ckpts=1, save_best="auto")
    runner = build_runner(config)
    runner.register_hook(Spoil(step))
    with pytest.raises(InputError, match="diverged in epoch 2"):
        runner.train()
    assert sorted(contents(tmp_path, "*.pth")) == ["best_accuracy_top1_epoch_1.pth", "epoch_1.pth"]


def test_a_run_whose_recipe_has_changed_is_sent_to_its_saved_config(specimens, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    before = contents(run, "*.p[ty]*")
    slower_backbone = {"custom_keys": {"backbone": {"lr_mult": 0.3}}}
    with pytest.raises(InputError, match=r"another recipe .* tiny_specimens_boot\.py"):
        train(tiny_config(specimens, run, resume=True, optim_wrapper__paramwise_cfg=slower_backbone))
    assert contents(run, "*.p[ty]*") == before
