import multiprocessing
import re
import shutil

import numpy as np
import pytest
import torch
from mmengine.dataset import default_collate
from mmengine.hooks import Hook
from mmpretrain.datasets import BaseDataset
from mmpretrain.registry import DATASETS

from mmcanon.canon import PoseTable
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.engine import BootstrapHook, build_runner
from tests.support import arc, bootstrap_hook, log_of, tiny_config, train


def hook(**options):
    return [{"type": "mmcanon.BootstrapHook", **options}]


def rounds_in(work_dir):
    pattern = r"after epoch (\d+): .* mean .* variance .* of (\d+) picks, (\d+) moved and (\d+) changed nothing"
    return [tuple(map(int, found)) for found in re.findall(pattern, log_of(work_dir))]


@pytest.mark.parametrize("rank_by", ["total", "prior"])
def test_a_round_is_algorithm_1(specimens, tmp_path, rank_by):
    files = {path: path.read_bytes() for path in specimens.rglob("*.png")}
    config = tiny_config(specimens, tmp_path, custom_hooks=hook(interval=2, fraction=0.25, rank_by=rank_by))
    config.train_dataloader.dataset.pipeline.insert(2, {"type": "RandomFlip", "prob": 1.0, "direction": "vertical"})
    runner = train(config)

    model, unaugmented = runner.model.eval(), DATASETS.build({**config.val_dataloader.dataset, "split": "train"})
    losses, angles = [], []
    for index in range(len(unaugmented)):
        data = model.data_preprocessor(default_collate([unaugmented[index]]))
        parts = model(**data, mode="loss")
        losses.append(parts["loss_prior"] + (parts["loss_cls"] if rank_by == "total" else 0))
        angles.append(model(**data, mode="predict")[0].pred_pose.angle)
    worst, expected = torch.stack(losses).topk(6).indices, torch.zeros(21)
    expected[worst] = torch.stack(angles)[worst]

    assert arc(bootstrap_hook(runner).table[:], Pose(expected)).max() < 0.01
    assert [found[:2] for found in rounds_in(tmp_path)] == [(2, 6)]
    assert (tmp_path / "bootstrap/epoch_2.png").is_file()
    assert "RandomFlip fights the pose prior" in log_of(tmp_path)
    assert files == {path: path.read_bytes() for path in specimens.rglob("*.png")}


def test_the_defaults_are_the_papers_and_a_schedule_changes_them():
    def fractions(made):
        return {epoch: due.fraction for epoch in range(1, 13) if (due := made._round_after(epoch))}

    assert fractions(BootstrapHook()) == {5: 0.01, 10: 0.01}
    schedule = [{"from_epoch": 3, "interval": 4}, {"from_epoch": 8, "fraction": 0.1}]
    assert fractions(BootstrapHook(1, 0.5, schedule=schedule)) == {1: 0.5, 2: 0.5, 4: 0.5, 8: 0.1, 12: 0.1}


def test_a_confirming_round_picks_only_what_the_last_one_found_too_also_after_a_resume(specimens, tmp_path):
    def run(name, **options):
        config = tiny_config(specimens, tmp_path / name, custom_hooks=hook(interval=1, fraction=1, confirm=True))
        config.update(options)
        return bootstrap_hook(train(config)).table[:]

    table = run("whole")
    first, second = (
        PoseTable.from_state_dict(torch.load(tmp_path / f"whole/epoch_{epoch}.pth")["last_found_poses"])[:]
        for epoch in (1, 2)
    )
    is_confirmed = (second @ first.inverse()).degrees.abs() <= 15
    assert 0 < is_confirmed.sum() < len(table)
    assert [found[1] for found in rounds_in(tmp_path / "whole")] == [0, is_confirmed.sum()]
    assert arc(table, Pose(second.angle * is_confirmed)).max() < 0.01
    assert arc(run("resumed", resume=True, load_from=str(tmp_path / "whole/epoch_1.pth")), table).max() < 0.01


class TurnTheTable(Hook):
    """Notes the images of each epoch, and between epochs records that sample k is turned by k quarters."""

    def __init__(self):
        self.epochs = []

    def before_train_epoch(self, runner):
        self.epochs.append([])

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.epochs[-1] += zip(data_batch["data_samples"], data_batch["inputs"].clone(), strict=True)

    def after_train_epoch(self, runner):
        table = bootstrap_hook(runner).table
        if runner.epoch == 0:
            table.compose(torch.arange(len(table)), Pose.from_degrees(90 * torch.arange(len(table))))


def turn_between_epochs(config):
    config.custom_hooks = hook(interval=2)
    config.train_dataloader.sampler.shuffle = False
    runner, watch = build_runner(config), TurnTheTable()
    runner.register_hook(watch, "HIGH")
    runner.train()
    return bootstrap_hook(runner).table, list(zip(*watch.epochs, strict=True))


def assert_turned_back(before, after, quarters):
    torch.testing.assert_close(after[1], before[1].rot90(-quarters, (1, 2)), atol=1, rtol=0)


@pytest.fixture(params=["fork", "spawn"])
def start_method(request):
    before = multiprocessing.get_start_method()
    yield request.param
    multiprocessing.set_start_method(before, force=True)


def test_persistent_workers_see_new_poses(specimens, tmp_path, start_method):
    config = tiny_config(specimens, tmp_path, env_cfg__mp_cfg__mp_start_method=start_method)
    config.train_dataloader.update(num_workers=1, persistent_workers=True)
    _, pairs = turn_between_epochs(config)
    assert multiprocessing.get_start_method() == start_method
    assert len(pairs) == 21
    for row, (before, after) in enumerate(pairs):
        assert_turned_back(before, after, row)


WRAPPERS = {
    "repeated": (lambda train, val: {"type": "RepeatDataset", "dataset": train, "times": 2}, 21),
    "balanced": (lambda train, val: {"type": "ClassBalancedDataset", "dataset": train, "oversample_thr": 0.9}, 21),
    "k-fold": (lambda train, val: {"type": "KFoldDataset", "dataset": train, "num_splits": 3, "seed": 0}, 14),
    "nested": (
        lambda train, val: {
            "type": "ConcatDataset",
            "datasets": [train, {"type": "RepeatDataset", "dataset": val, "times": 2}],
        },
        27,
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_each_sample_of_a_wrapped_stock_dataset_gets_its_own_pose(specimens, tmp_path, wrapper):
    wrap, distinct = WRAPPERS[wrapper]
    config = tiny_config(specimens, tmp_path, model__head__num_classes=3)
    stock = {"type": "CustomDataset", "pipeline": config.train_dataloader.dataset.pipeline}
    config.train_dataloader.dataset = wrap(
        *({**stock, "data_root": str(specimens / part)} for part in ("train", "val"))
    )
    table, pairs = turn_between_epochs(config)
    assert len(table) == distinct
    keys = table.keys()
    for before, after in pairs:  # the two folders use the same file names
        part, *path = before[0].img_path.split("/")[-3:]
        assert_turned_back(before, after, keys.index(f"{int(part == 'val')}:{'/'.join(path)}"))


@DATASETS.register_module(force=True)
class HeldInMemory(BaseDataset):
    def load_data_list(self):
        images = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), dtype=np.uint8)
        return [{"img": image, "gt_label": index % 3} for index, image in enumerate(images)]


def test_images_in_memory_without_any_validation_pipeline(specimens, tmp_path):
    config = tiny_config(specimens, tmp_path, model__head__num_classes=3, train_dataloader__batch_size=3)
    config.train_dataloader.dataset = {"type": "HeldInMemory", "ann_file": "", "pipeline": [{"type": "PackInputs"}]}
    for part in ("val", "test"):
        config[f"{part}_cfg"] = config[f"{part}_dataloader"] = config[f"{part}_evaluator"] = None
    _, pairs = turn_between_epochs(config)
    for row, (before, after) in enumerate(pairs):
        assert_turned_back(before, after, row)
    assert len(rounds_in(tmp_path)) == 1


def test_a_table_follows_moved_data_but_is_refused_for_other_data(specimens, trained, tmp_path):
    moved = shutil.copytree(specimens, tmp_path / "moved")
    checkpoint = {"load_from": str(trained / "epoch_2.pth")}
    stored = PoseTable.from_state_dict(torch.load(checkpoint["load_from"])["pose_table"])
    resumed = train(tiny_config(moved, tmp_path / "a", resume=True, **checkpoint))
    assert stored[:].angle.any()
    assert torch.equal(bootstrap_hook(resumed).table[:].angle, stored[:].angle)

    (moved / "train/species_00/000.png").rename(moved / "train/species_00/new.png")
    with pytest.raises(InputError, match="other images or labels"):
        train(tiny_config(moved, tmp_path / "b", resume=True, **checkpoint))
    del (older := torch.load(checkpoint["load_from"]))["meta"]["training_data"]  # as version 0.1 saved it
    torch.save(older, tmp_path / "older.pth")
    with pytest.raises(InputError, match=r"made from other data.*species_00/new.png"):
        train(tiny_config(moved, tmp_path / "b", resume=True, load_from=str(tmp_path / "older.pth")))
    tuned = train(tiny_config(moved, tmp_path / "c", custom_hooks=hook(), train_cfg__max_epochs=1, **checkpoint))
    assert not bootstrap_hook(tuned).table[:].angle.any()
    assert "no round falls within 1 epochs" in log_of(tmp_path / "c")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fraction": 5}, "fraction"),
        ({"interval": 0}, "interval"),
        ({"rank_by": "nll"}, "rank_by"),
        ({"min_confidence": 2}, "min_confidence"),
        ({"schedule": [{"from_epoch": 2, "fraction": 0}]}, "fraction"),
        ({"schedule": [{"epoch": 2}]}, "from_epoch"),
        ({"schedule": [{"from_epoch": 5}, {"from_epoch": 2}]}, "in order"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        BootstrapHook(**options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("vanilla", {"custom_hooks": hook()}, "needs a canonicalizer, and ImageClassifier has none"),
        ("boot", {"train_cfg": {"_delete_": True, "by_epoch": False, "max_iters": 4}}, "IterBasedTrainLoop"),
        ("boot", {"model__head__num_classes": 2}, "3 classes, but model.head.num_classes is 2"),
    ],
)
def test_a_run_that_cannot_work_stops_before_its_first_step(specimens, tmp_path, name, options, message):
    config = tiny_config(specimens, tmp_path, f"canon/tiny_specimens_{name}", **options)
    if not config.train_cfg.by_epoch:
        config.train_cfg.pop("max_epochs", None)
    runner = build_runner(config)
    with pytest.raises(InputError, match=message):
        runner.train()
    assert runner.iter == 0
