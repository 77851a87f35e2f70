"""Small runs and data that many tests share."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from mmcanon.evaluation._specimens import draw_specimen
from mmcanon.geometry import Pose

ROOT = Path(__file__).parents[1]


def arc(first, second):
    """Degrees between two poses' angles."""
    return (first @ second.inverse()).degrees.abs()


def specimen_batch(degrees, seed=0):
    """Normalised (n, 3, 64, 64) drawn moths, turned by these angles."""
    random = np.random.default_rng(seed)
    images = [draw_specimen(index % 12, float(turn), random) for index, turn in enumerate(degrees)]
    return (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).float() - 128) / 64


def random_turns(count):
    return Pose.from_degrees(torch.rand(count) * 360)


def fit_to_upright_specimens(canonicalizer, steps=80, batches=8):
    optimizer = torch.optim.Adam(canonicalizer.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    upright = specimen_batch([0] * 64)
    for step in range(steps):
        optimizer.zero_grad()
        canonicalizer.estimate(upright[step % batches :: batches]).prior_loss.mean().backward()
        optimizer.step()
        schedule.step()


def tiny_config(data_root, work_dir, name="canon/tiny_specimens_boot", **overrides):
    """A demo config made smaller still. Write `a__b` for the option `a.b`."""
    from mmcanon.mm.config import load_config

    options = {
        "work_dir": str(work_dir),
        "model.backbone.stem_channels": 4,
        "model.backbone.base_channels": 4,
        "model.head.in_channels": 32,
        "train_dataloader.batch_size": 4,
        "train_cfg.max_epochs": 2,
        **{key.replace("__", "."): value for key, value in overrides.items()},
    }
    return load_config(name, str(data_root), options)


def train(config):
    from mmcanon.mm.engine import build_runner

    runner = build_runner(config)
    runner.train()
    return runner


def train_in_two_processes(config, folder):
    config.dump(folder / "config.py")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    done = subprocess.run(
        ["bash", ROOT / "tools/dist_train.sh", folder / "config.py", "2"],
        env={**os.environ, "PYTHON": sys.executable, "PORT": str(port), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-4000:]


def bootstrap_hook(runner):
    from mmcanon.mm.engine import BootstrapHook

    return next(hook for hook in runner.hooks if isinstance(hook, BootstrapHook))


def log_of(work_dir):
    return "".join(path.read_text(encoding="utf-8") for path in sorted(Path(work_dir).glob("*/*.log")))


def python(*arguments, status=0, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def assert_same_checkpoints(first, second):
    first, second = (torch.load(path, weights_only=True) for path in (first, second))
    for part in ("state_dict", "pose_table"):
        torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)
    torch.testing.assert_close(first["optimizer"]["state"], second["optimizer"]["state"], rtol=0, atol=0)
