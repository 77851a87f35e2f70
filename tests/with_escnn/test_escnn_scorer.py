import copy
import io
import pickle
import shutil

import pytest
import torch
from mmengine.registry import MODELS, init_default_scope

from mmcanon.canon import Canonicalizer, EscnnScorer, Prior
from mmcanon.cli import main
from mmcanon.errors import InputError
from mmcanon.geometry import Pose
from mmcanon.mm.config import load_config
from tests.support import (
    arc,
    assert_same_checkpoints,
    fit_to_upright_specimens,
    random_turns,
    specimen_batch,
    tiny_config,
    train,
)

gspaces = pytest.importorskip("escnn.gspaces")
enn = pytest.importorskip("escnn.nn")


@MODELS.register_module(force=True)
def own_network(order=8):
    """With biases, and with fields of several kinds."""
    space = gspaces.rot2dOnR2(order)
    colours, group = space.type(*[space.trivial_repr] * 3), space.fibergroup
    if group.continuous:
        relu = enn.FourierPointwise(space, 4, group.bl_irreps(2), N=16)
    else:
        relu = enn.ReLU(space.type(*[space.regular_repr] * 2))
    out = space.type(space.trivial_repr, *[space.irrep(1)] * 3, space.irrep(2))
    halve = enn.PointwiseAvgPoolAntialiased2D(relu.out_type, sigma=1.0, stride=2)
    return enn.SequentialModule(enn.R2Conv(colours, relu.in_type, 5), relu, halve, enn.R2Conv(relu.out_type, out, 5))


SCORERS = {
    "c4": lambda: EscnnScorer(order=4, width=2, input_size=33),
    "c8": lambda: EscnnScorer(order=8, width=2, input_size=33),
    "so2": lambda: EscnnScorer(order=None, width=2, input_size=33),
    "own c8": lambda: EscnnScorer(network=own_network(8), input_size=33),
    "own so2": lambda: EscnnScorer(network=own_network(-1).eval(), input_size=33),
}
each_scorer = pytest.mark.parametrize("name", SCORERS)


@pytest.fixture(scope="module")
def images():
    return specimen_batch([20, 130, 250])


@each_scorer
def test_quarter_turns_shift_the_scores(name, images):
    scorer = SCORERS[name]()
    assert (scorer.bins, scorer.continuous) == ((72, True) if "so2" in name else (int(name[-1]), False))
    logits = scorer(images)
    assert logits.std(dim=1).min() > 1e-3
    torch.testing.assert_close(scorer(images.rot90(1, (2, 3))), logits.roll(scorer.bins // 4, 1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["c8", "so2"])
def test_a_predicted_pose_undoes_a_known_one(name):
    canonicalizer = Canonicalizer(SCORERS[name](), Prior(concentration=100), turned_copies=1)
    fit_to_upright_specimens(canonicalizer)
    known = random_turns(16) if name == "so2" else Pose.from_degrees(torch.arange(16) * 45)
    assert arc(canonicalizer.eval()(specimen_batch(known.degrees, seed=1))[1], known).max() < 10


@pytest.mark.parametrize("name", ["c4", "so2", "own so2"])
def test_weights_saved_in_either_mode_load_in_either(name, images):
    source = SCORERS[name]()
    source(images)  # moves the running statistics
    expected = source.eval()(images)
    for saved_in_training, loaded_in_training in [(True, True), (True, False), (False, True), (False, False)]:
        file, target = io.BytesIO(), SCORERS[name]().train(loaded_in_training)
        torch.save(source.train(saved_in_training).state_dict(), file)
        target.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
        # A second eval() would hide stale filters.
        assert torch.equal((target.eval() if loaded_in_training else target)(images), expected)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["c4", "so2", "own so2"])
def test_copies_score_the_same_and_stand_alone(name, training, images):
    scorer = SCORERS[name]().train(training)
    pair = scorer, torch.optim.SGD(scorer.parameters(), 0.1)
    for twin, optimizer in (copy.deepcopy(pair), pickle.loads(pickle.dumps(pair))):
        assert twin.training == training
        expected = scorer(images)
        assert torch.equal(twin(images), expected)
        twin(images)[:, 0].sum().backward()
        optimizer.step()
        assert not torch.equal(twin(images), expected)
        assert torch.equal(scorer(images), expected)


def test_converting_one_scorer_leaves_another_alone(images):
    first, second = SCORERS["c4"](), SCORERS["c4"]()
    expected = second(images)
    assert first.double()(images).dtype == torch.float64
    assert torch.equal(second(images), expected)


@each_scorer
def test_mixed_precision_gives_finite_gradients(name, images):
    canonicalizer = Canonicalizer(SCORERS[name]())
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = canonicalizer.estimate(images).prior_loss.sum()
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in canonicalizer.parameters())


@pytest.mark.parametrize("name", ["so2", "own c8"])
def test_a_canonicalizer_file_brings_it_back(name, images, tmp_path):
    saved = Canonicalizer(SCORERS[name]()).eval()
    saved.save(tmp_path / "canon.safetensors")
    loaded = Canonicalizer.load(tmp_path / "canon.safetensors", SCORERS[name]() if "own" in name else None)
    assert torch.equal(loaded.scorer(images), saved.scorer(images))


@pytest.mark.parametrize("options", [{"order": None, "width": 1}, {"network": {"type": "own_network"}}])
def test_a_resumed_run_equals_an_unbroken_one_and_can_be_tested(options, specimens, tmp_path, capsys):
    def config(folder):
        config = tiny_config(specimens, tmp_path / folder, train_cfg__val_interval=1)
        config.model.canonicalizer.scorer = {"type": "mmcanon.EscnnScorer", "input_size": 33, **options}
        return config

    train(config("whole"))
    (tmp_path / "resumed").mkdir()
    resumed = config("resumed")
    resumed.resume, resumed.load_from = True, shutil.copy(tmp_path / "whole/epoch_1.pth", tmp_path / "resumed")
    train(resumed)
    assert_same_checkpoints(tmp_path / "whole/epoch_2.pth", tmp_path / "resumed/epoch_2.pth")

    config("tested").dump(tmp_path / "config.py")
    capsys.readouterr()
    assert main(["test", str(tmp_path / "config.py"), str(tmp_path / "resumed/epoch_2.pth")]) == 0
    assert "accuracy/top1" in capsys.readouterr().out


def test_the_shipped_config_builds_its_scorer_at_full_width(images):
    config = load_config("canon/swin_b_eumoths_escnn_boot")
    init_default_scope(config.default_scope)
    canonicalizer = MODELS.build(config.model.canonicalizer)
    assert isinstance(canonicalizer.scorer, EscnnScorer)
    assert canonicalizer.scorer(images[:1]).shape == (1, 72)


def relu_on(space, field):
    return enn.ReLU(space.type(getattr(space, field)))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: EscnnScorer(order=-1), "order must be"),
        (lambda: EscnnScorer(width=1, input_size=64), "input_size"),
        (lambda: EscnnScorer(network=torch.nn.Conv2d(3, 4, 3)), "EquivariantModule"),
        (lambda: EscnnScorer(network=relu_on(gspaces.flipRot2dOnR2(4), "regular_repr")), "turns alone"),
        (lambda: EscnnScorer(network=relu_on(gspaces.rot2dOnR2(4), "regular_repr")), "scalar fields"),
        (lambda: EscnnScorer(network=relu_on(gspaces.rot2dOnR2(4), "trivial_repr")), "invariant"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(InputError, match=cause):
        build()


@pytest.mark.parametrize("name", ["c4", "own so2"])
def test_it_exports_with_any_batch_size(name, images):
    scorer = SCORERS[name]().requires_grad_(False).eval()
    expected = scorer(images)
    scorer.freeze_for_export()
    program = torch.export.export(scorer, (images[:2].clone(),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.testing.assert_close(program.module()(images), expected)
