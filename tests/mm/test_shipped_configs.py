"""Every shipped config builds, without its data and without a download."""

import pytest
from mmengine.dataset import Compose
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmpretrain.registry import DATA_SAMPLERS, DATASETS, HOOKS, METRICS, MODELS

from mmcanon.mm.config import LOADERS, leaf_configs, load_config
from mmcanon.mm.config._loading import shipped_names

# The tests of these families build each of their models, shrunk in the family's own way.
MODELS_BUILT_ELSEWHERE = ("canon/", "crowd/", "reid/")


@pytest.mark.parametrize("name", shipped_names())
def test_every_part_builds(name):
    config = load_config(name)
    init_default_scope(config.default_scope)
    for loader in filter(None, map(config.get, LOADERS)):
        assert "sampler" not in loader or DATA_SAMPLERS.get(loader.sampler.type)
        for dataset in leaf_configs(loader.dataset):
            assert DATASETS.get(dataset.type)
            assert Compose(dataset.pipeline).transforms
    assert all(HOOKS.get(hook.type) for hook in config.default_hooks.values() if hook)  # some need a runner
    assert all(map(HOOKS.build, config.get("custom_hooks", [])))
    for evaluator in filter(None, map(config.get, ("val_evaluator", "test_evaluator"))):
        for metric in evaluator if isinstance(evaluator, list) else [evaluator]:
            assert METRICS.build(metric)
    if not name.startswith(MODELS_BUILT_ELSEWHERE):
        if config.model.head.get("num_classes", 0) is None:
            config.model.head.num_classes = 3
        config.model.setdefault("data_preprocessor", config.get("data_preprocessor"))
        assert build_optim_wrapper(MODELS.build(config.model), config.optim_wrapper).param_groups
