import torch

from mmcanon.canon import BootstrapRound
from mmcanon.mm.engine import build_runner
from mmcanon.mm.engine._training_set import score_all
from tests.support import bootstrap_hook, log_of, tiny_config, train_in_two_processes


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
        scores = score_all(runner.model, hook._samples, runner.train_dataloader, prior_only=False)
        BootstrapRound(0.4).apply(hook.table, *scores)
        assert hook.table[:].angle.count_nonzero() >= 9
        torch.testing.assert_close(hook.table.state_dict(), checkpoint["pose_table"], rtol=0, atol=0)
