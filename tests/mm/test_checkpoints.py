import os
import pickle
import signal
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.logging import HistoryBuffer
from safetensors import SafetensorError
from safetensors.torch import save_file

from mmcanon.errors import InputError
from mmcanon.mm.engine import build_runner
from mmcanon.mm.inference import read_checkpoint
from tests.support import assert_same_checkpoints, python, tiny_config, train


class Interrupt(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if (runner.epoch, batch_idx) == (1, 2):
            raise KeyboardInterrupt


def random_config(specimens, work_dir, workers, persistent, seed):
    """Draws from every generator: in the pipeline, in the canonicalizer and in the backbone."""
    config = tiny_config(specimens, work_dir, train_cfg__max_epochs=3, model__backbone__drop_path_rate=0.3)
    config.randomness.seed = seed
    config.custom_hooks[0].fraction = 0.3
    config.train_dataloader.update(num_workers=workers, persistent_workers=persistent)
    config.train_dataloader.dataset.pipeline[1] = {"type": "mmcanon.RandomSquareResize", "size": 64, "zoom": (1, 1.3)}
    return config


@pytest.mark.parametrize(
    ("workers", "persistent", "seed"), [(0, False, 0), (2, True, 0), (2, False, 0), (0, False, None)]
)
def test_an_interrupted_and_resumed_run_equals_an_unbroken_one(specimens, tmp_path, workers, persistent, seed):
    broken = build_runner(random_config(specimens, tmp_path / "broken", workers, persistent, seed))
    broken.register_hook(Interrupt())
    with pytest.raises(KeyboardInterrupt):
        broken.train()
    again = random_config(specimens, tmp_path / "broken", workers, persistent, seed)
    again.resume = True
    train(again)
    train(random_config(specimens, tmp_path / "whole", workers, persistent, broken.seed))
    assert_same_checkpoints(tmp_path / "whole/epoch_3.pth", tmp_path / "broken/epoch_3.pth")


class NoteFirstImage(Hook):
    def __init__(self):
        self.seen = []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.seen.append(data_batch["inputs"][0].numpy().tobytes())


def test_workers_and_epochs_draw_differently(specimens, tmp_path):
    config = random_config(specimens, tmp_path, workers=2, persistent=False, seed=0)
    config.update(custom_hooks=[], model={**config.model, "head": {**config.model.head, "num_classes": 3}})
    one_image = {**config.train_dataloader.dataset, "indices": 1}
    config.train_dataloader.dataset = {"type": "RepeatDataset", "dataset": one_image, "times": 8}
    runner, watch = build_runner(config), NoteFirstImage()
    runner.register_hook(watch)
    runner.train()
    assert len(set(watch.seen)) == len(watch.seen) == 6


def test_a_checkpoint_loads_safely_in_a_program_that_never_heard_of_us(trained):
    script = "import sys, torch; print(*sorted(torch.load(sys.argv[1], weights_only=True)))"
    parts = python("-c", script, trained / "epoch_2.pth").stdout.split()
    assert parts == ["message_hub", "meta", "optimizer", "param_schedulers", "pose_table", "state_dict"]


# The operating system really cuts the write short: files may grow to 20 kB, which only a checkpoint exceeds.
LIMIT_FILE_SIZE = """
import resource, signal, sys
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmcanon.cli import main

@HOOKS.register_module()
class Limit(Hook):
    def before_save_checkpoint(self, runner, checkpoint):
        if checkpoint["meta"]["epoch"] == 2:
            signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
            sys.dont_write_bytecode = True
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

sys.exit(main(["train", sys.argv[2]]))
"""


@pytest.mark.parametrize(("handler", "status"), [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 2)], ids=["kill", "no room"])
def test_a_save_that_is_cut_short_leaves_the_last_good_checkpoint(specimens, tmp_path, handler, status):
    config = tiny_config(specimens, tmp_path / "run", train_cfg__val_interval=1)
    config.default_hooks.checkpoint.update(max_keep_ckpts=1, save_best="auto")
    config.custom_hooks.append({"type": "Limit"})
    config.dump(tmp_path / "limited.py")
    python("-c", LIMIT_FILE_SIZE, handler, tmp_path / "limited.py", status=status)

    def saved():
        return sorted(name for name in os.listdir(tmp_path / "run") if name.endswith(".pth") and name[0] != ".")  # noqa: PTH208

    assert saved() == ["best_accuracy_top1_epoch_1.pth", "epoch_1.pth"]
    config.custom_hooks.pop()
    config.resume = True
    assert train(config).iter == 12
    assert len(saved()) == 2
    assert saved()[1] == "epoch_2.pth"
    assert not list((tmp_path / "run").glob(".*"))


class FailToSave(Hook):
    def before_save_checkpoint(self, runner, checkpoint):
        raise OSError("No space left on device")


def test_the_best_checkpoint_goes_only_once_a_better_one_is_whole(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path, train_cfg__max_epochs=1, default_hooks__checkpoint__save_best="auto")
    runner = train(config)
    runner.train_loop._epoch = 2
    runner.call_hook("after_val_epoch", metrics={"accuracy/top1": 101.0})
    assert [path.name for path in tmp_path.glob("best*")] == ["best_accuracy_top1_epoch_2.pth"]
    runner.train_loop._epoch = 3
    runner.register_hook(FailToSave())
    with pytest.raises(OSError, match="No space"):
        runner.call_hook("after_val_epoch", metrics={"accuracy/top1": 102.0})
    assert [path.name for path in tmp_path.glob("best*")] == ["best_accuracy_top1_epoch_2.pth"]


def test_a_checkpoint_saved_by_stock_mmengine_loads(tmp_path):
    history = HistoryBuffer([1.0, 3.0], [1, 1])
    torch.save({"message_hub": {"log_scalars": {"loss": history}}, "best": np.float64(7)}, tmp_path / "stock.pth")
    checkpoint = read_checkpoint(str(tmp_path / "stock.pth"))
    assert checkpoint["message_hub"]["log_scalars"]["loss"].mean() == 2
    assert checkpoint["best"] == 7


def test_safetensors_load(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "weights.safetensors")
    assert read_checkpoint(str(tmp_path / "weights.safetensors"))["weight"].tolist() == [1, 1]
    (tmp_path / "C:cut.safetensors").write_bytes((tmp_path / "weights.safetensors").read_bytes()[:-3])
    with pytest.raises(InputError, match="damaged") as refusal:
        read_checkpoint(str(tmp_path / "C:cut.safetensors"))
    assert isinstance(refusal.value.__cause__, SafetensorError)


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("content", [Calls(print, ("ran",)), Calls(getattr, (HistoryBuffer, "__init__"))])
def test_code_in_a_checkpoint_is_refused(tmp_path, content):
    torch.save({"state_dict": content}, tmp_path / "code.pth")
    with pytest.raises(InputError, match=r"not safe to load|refers to code"):
        read_checkpoint(str(tmp_path / "code.pth"))


def test_downloads_are_loaded_as_safely_as_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({"state_dict": Calls(print, ("ran",))}, tmp_path / "code.pth")
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        assert read_checkpoint(f"{address}/model.safetensors?download=1")["weight"].tolist() == [1, 1]
        with pytest.raises(InputError, match="not safe to load"):
            read_checkpoint(f"{address}/code.pth")
        server.shutdown()


def test_resuming_does_not_run_a_config_stored_in_the_checkpoint(specimens, trained, tmp_path):
    checkpoint = torch.load(trained / "epoch_2.pth")
    checkpoint["meta"]["config"] = "raise SystemExit('the stored config ran')"
    torch.save(checkpoint, tmp_path / "old.pth")
    assert train(tiny_config(specimens, tmp_path, resume=True, load_from=str(tmp_path / "old.pth"))).epoch == 2


@pytest.mark.parametrize("content", [b"", b"text", b"PK\x03\x04 cut short", pickle.dumps([1], protocol=2)])
def test_other_files_are_named_as_no_checkpoint(tmp_path, content):
    (tmp_path / "x.pth").write_bytes(content)
    with pytest.raises(InputError, match=r"x.pth is not a checkpoint"):
        read_checkpoint(str(tmp_path / "x.pth"))
