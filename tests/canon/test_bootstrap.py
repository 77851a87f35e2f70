import io
import math

import pytest
import torch

from mmcanon.canon import BootstrapRound, PoseTable
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, frechet_spread
from tests.support import arc


def table_of(count):
    return PoseTable([f"{index}.jpg" for index in range(count)])


def variances(rounds, fraction, by_loss, error):
    """The true variance by round, for a canonicalizer whose error in degrees is `error(present variance)`."""
    torch.manual_seed(0)
    count = 50_000
    truth, table = Pose.from_degrees(40 * torch.randn(count)), table_of(count)
    history = [frechet_spread(truth).variance]
    for _ in range(rounds):
        found = table[:].inverse() @ truth @ Pose.from_degrees(error(history[-1]) * torch.randn(count))
        lots = torch.rand(count)  # drawn either way, so that both kinds of selection meet the same errors
        loss = found.angle.square() if by_loss else lots
        BootstrapRound(fraction).apply(table, found, torch.ones(count), loss)
        history.append(frechet_spread(table[:].inverse() @ truth).variance)
    return torch.tensor(history)


def test_random_selection_follows_equation_5():
    history = variances(8, fraction=0.2, by_loss=False, error=lambda variance: 10)
    torch.testing.assert_close(history[1:], 0.8 * history[:-1] + 0.2 * 10**2, rtol=0.02, atol=0)


@pytest.mark.parametrize(("alpha", "beta"), [(0.01, 0.1), (0.2, 0.25), (1.0, 0.5)])
def test_equation_6_holds_for_random_selection_and_bounds_selection_by_loss(alpha, beta):
    at_random, by_loss = (variances(8, alpha, by, lambda variance: math.sqrt(beta * variance)) for by in (False, True))
    rate = 1 - alpha * (1 - beta)
    torch.testing.assert_close(at_random, at_random[0] * rate ** torch.arange(9), rtol=0.04, atol=0)
    assert (by_loss <= at_random * 1.01).all()
    assert alpha == 1 or by_loss[-1] < 0.9 * at_random[-1]


@pytest.mark.parametrize(("fraction", "count", "picks"), [(0.01, 23_929, 240), (0.07, 100, 7), (0.01, 5, 1), (1, 5, 5)])
def test_the_top_fraction_is_picked(fraction, count, picks):
    table, loss = table_of(count), torch.randperm(count).float()
    BootstrapRound(fraction).apply(table, Pose(torch.ones(count)), torch.ones(count), loss)
    assert torch.equal(table[:].angle == 1, loss >= count - picks)


def test_corrections_compose_and_idle_picks_are_counted():
    table = table_of(3)
    for _ in range(2):
        report = BootstrapRound(1).apply(table, Pose.from_degrees([100, 0.2, -30]), torch.ones(3), torch.ones(3))
    torch.testing.assert_close(table[:].degrees, torch.tensor([-160, 0.4, -60]))
    assert (report.moved, report.unchanged) == (2, 1)


def test_an_uncertain_sample_gives_way_to_the_next():
    confidence, loss = torch.tensor([0.3, 0.9, 0.9, 0.9]), torch.tensor([4.0, 3.0, 2.0, 1.0])
    report = BootstrapRound(0.5, min_confidence=0.5).apply(table_of(4), Pose(torch.ones(4)), confidence, loss)
    assert report.rows.tolist() == [1, 2]


@pytest.mark.parametrize(("recentre", "drift"), [(False, 25), (True, 0)])
def test_recentring_cancels_a_biased_canonicalizer_despite_upside_down_images(recentre, drift):
    truth, table = Pose.from_degrees([0.0] * 8 + [180.0] * 2), table_of(10)
    for round_number in range(1, 6):
        found = table[:].inverse() @ truth @ Pose.from_degrees(5 * round_number)
        BootstrapRound(1, recentre=recentre).apply(table, found, torch.ones(10), torch.ones(10))
    torch.testing.assert_close(arc(table[:], truth), torch.full((10,), float(drift)), atol=1e-2, rtol=0)


def test_recentring_stays_in_a_finite_group():
    table, found = table_of(4), Pose.from_degrees([0, 0, 0, 90])
    BootstrapRound(1, recentre=True).apply(table, found, torch.ones(4), torch.ones(4), order=4)
    torch.testing.assert_close(table[:].degrees, found.degrees)


@pytest.mark.parametrize("fraction", [0, -0.1, 1.5, math.nan, "1%"])
def test_a_fraction_outside_its_range_is_refused(fraction):
    with pytest.raises(InputError, match=r"fraction must lie in \(0, 1\]"):
        BootstrapRound(fraction)


def test_a_diverged_model_does_not_spoil_the_table():
    table = table_of(2)
    with pytest.raises(InputError, match="diverged"):
        BootstrapRound(1).apply(table, Pose([1.0, math.nan]), torch.ones(2), torch.ones(2))
    assert not table[:].angle.any()


def stored(keys, degrees):
    table, file = PoseTable(keys), io.BytesIO()
    table.compose(torch.arange(len(keys)), Pose.from_degrees(degrees))
    torch.save(table.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def test_a_stored_table_is_matched_by_key():
    table = PoseTable(["b", "grün\n.jpg"])
    table.load_state_dict(stored(["grün\n.jpg", "b"], [10, 20]))
    torch.testing.assert_close(table[:].degrees, torch.tensor([20.0, 10.0]))


def test_a_table_of_other_data_or_a_later_format_is_refused():
    with pytest.raises(InputError, match=r"other data: 1 of these 2 .* c"):
        PoseTable(["a", "c"]).load_state_dict(stored(["a", "b"], [10, 20]))
    with pytest.raises(InputError, match="upgrade mmcanon"):
        PoseTable.from_state_dict({**stored(["a"], [10]), "version": 3})
