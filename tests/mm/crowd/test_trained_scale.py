"""The first `p2pnet_resnet18_shtech_b_fast` trained at half size, and its checkpoints must count as they did."""

import pytest

from mmcanon.mm.config import LOADERS, load_config, use_trained_scale
from mmcanon.mm.inference import Predictor
from tests.support import ROOT

FAST = "crowd/p2pnet_resnet18_shtech_b_fast"
FACTOR = "test_dataloader.dataset.pipeline.1.factor"


@pytest.mark.parametrize(
    ("name", "options", "trained", "expected"),
    [
        (FAST, {}, "crowd/p2pnet_resnet18_folder", 0.5),
        (FAST, {}, FAST, 1),
        (FAST, {}, "crowd/p2pnet_vgg16_shtech_b", 1),
        (FAST, {FACTOR: 0.75}, "crowd/p2pnet_resnet18_folder", 0.75),
        (FAST, {"follow_trained_scale": False}, "crowd/p2pnet_resnet18_folder", 1),
        ("crowd/p2pnet_resnet18_folder", {}, FAST, 0.5),
    ],
)
def test_testing_follows_the_checkpoint_unless_it_has_a_scale_of_its_own(name, options, trained, expected):
    config = load_config(name, None, options)
    use_trained_scale(config, {"meta": {"cfg": load_config(trained).pretty_text}})
    assert config.test_dataloader.dataset.pipeline[1].factor == expected


@pytest.mark.parametrize("checkpoint", [{}, {"meta": {"cfg": "not Python ("}}, {"meta": {"cfg": "raise SystemExit"}}])
def test_a_checkpoint_without_a_usable_config_changes_nothing(checkpoint):
    config = load_config(FAST)
    use_trained_scale(config, checkpoint)
    assert config.test_dataloader.dataset.pipeline[1].factor == 1


def test_the_shipped_config_predicts_what_the_runs_own_does(counter, crowds):
    own = load_config(str(counter / "p2pnet_resnet18_folder.py"))
    shipped = load_config(FAST, None, {"model": own.model})
    images, weights = [crowds / "test/2.png"], str(counter / "epoch_12.pth")
    ((_, expected),), ((_, found),) = (Predictor(config, weights, "cpu")(images) for config in (own, shipped))
    assert len(expected.pred_points)
    assert found.pred_points.tolist() == expected.pred_points.tolist()


@pytest.mark.parametrize(
    ("pipeline", "expected"),
    [
        ("_base_.train_pipeline", 1),
        ("[dict(type='mmcanon.LoadImage'), dict(type='mmcanon.CrowdScale', factor=0.5)]", 0.5),
    ],
)
def test_a_config_with_its_own_training_pipeline_is_validated_and_tested_at_that_scale(pipeline, expected, tmp_path):
    lines = [f"_base_ = ['{ROOT}/configs/{FAST}.py']", f"train_dataloader = dict(dataset=dict(pipeline={pipeline}))"]
    (tmp_path / "mine.py").write_text("\n".join(lines))
    config = load_config(tmp_path / "mine.py")
    assert [config[loader].dataset.pipeline[1].factor for loader in LOADERS] == [expected] * 3


def test_the_pipelines_of_other_configs_are_not_searched_for_a_scale():
    config = load_config("canon/folder_boot", None, {"train_dataloader.dataset.pipeline": [dict]})
    assert config.train_dataloader.dataset.pipeline == [dict]
