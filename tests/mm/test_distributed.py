import torch

from mmcanon.canon import BootstrapRound, FeatureScorer
from mmcanon.canon.fitting import SharedImages
from mmcanon.canon.fitting._bank import collect
from mmcanon.canon.fitting._task import Task
from mmcanon.mm.engine import build_runner
from mmcanon.mm.engine._shared_work import SharedWork
from mmcanon.mm.engine._training_set import score_all
from tests.support import bootstrap_hook, log_of, specimen_batch, tiny_config, train_in_two_processes


def test_two_processes_make_the_same_table_as_one(specimens, tmp_path):
    """21 samples in batches of 4. One process repeats both rounds with the weights that two had trained."""
    config = tiny_config(specimens, tmp_path / "two", train_cfg__val_interval=1)
    config.custom_hooks = [{"type": "mmcanon.BootstrapHook", "interval": 1, "fraction": 0.4}]
    train_in_two_processes(config, tmp_path)
    assert "Epoch(train) [2][3/3]" in log_of(tmp_path / "two")
    assert "bypassed/accuracy/top1" in log_of(tmp_path / "two")

    config.work_dir = str(tmp_path / "one")
    runner = build_runner(config)
    hook = bootstrap_hook(runner)
    hook.before_train(runner)
    for epoch in (1, 2):
        checkpoint = torch.load(tmp_path / f"two/epoch_{epoch}.pth", weights_only=True)
        runner.model.load_state_dict(checkpoint["state_dict"])
        scores = score_all(runner.model, hook._samples, runner.train_dataloader, SharedWork(), prior_only=False)
        BootstrapRound(0.4).apply(hook.table, *scores)
        assert hook.table[:].angle.count_nonzero() >= 9
        torch.testing.assert_close(hook.table.state_dict(), checkpoint["pose_table"], rtol=0, atol=0)


def test_a_process_finds_only_its_share_of_the_features_and_meets_the_others_after_each_batch(backbone, monkeypatch):
    """This is the second of two processes. The first one's results are those of a run alone."""
    scorer, images, events = FeatureScorer(backbone, 56), specimen_batch(range(20)), []

    class Images(SharedImages):
        map = SharedWork().map

        def __len__(self):
            return len(images)

        def __getitem__(self, row):
            events.append(row)
            return images[row]

    def features():
        torch.manual_seed(0)
        return collect(scorer, Task(Images(), "photo", {}, None, None, 0, lambda share: None, None), print).tokens

    def gather(own):
        events.append("meet")
        return [[next(others)], own]

    alone = features()
    others = iter(alone.split(8)[::2])
    events.clear()
    monkeypatch.setattr("mmcanon.mm.engine._shared_work.get_dist_info", lambda: (1, 2))
    monkeypatch.setattr("mmcanon.mm.engine._shared_work.all_gather_object", gather)
    assert torch.equal(features(), alone)
    assert events == [*range(8, 16), "meet", "meet"]
