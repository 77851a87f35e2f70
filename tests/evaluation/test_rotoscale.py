import pytest
import torch

from mmcanon.errors import InputError
from mmcanon.evaluation import Prediction, rotoscale_suite
from mmcanon.geometry import Pose


def posed(pose):
    """Two images, each of which is just its number and its pose."""
    yield torch.tensor([[number, pose.degrees, pose.scale] for number in (0, 1)]), torch.zeros(2, dtype=torch.long)


def scores(images):
    """Image 0 is always right, and image 1 unless it is smaller than 0.85."""
    return torch.nn.functional.one_hot(((images[:, 0] == 1) & (images[:, 2] < 0.85)).long(), 2)


def test_the_papers_grid_zooms_out():
    result = rotoscale_suite(scores, posed)
    assert {zoom: turns.mean for zoom, turns in result.by_zoom.items()} == {1: 100, 1.125: 100, 1.25: 50}
    assert (result.clean, result.mean, result.stable, result.scale_error) == (100, pytest.approx(250 / 3), 50, None)
    assert len(result.as_dict()["conditions"]) == 51
    assert result.as_dict()["conditions"][34] == {"zoom_out": 1.25, "degrees": 0, "top1": 50}


def test_clean_and_the_scale_error_need_no_1_in_the_grid():
    def predict(images):
        return Prediction(scores(images), Pose.from_degrees(images[:, 1], 1.3 * images[:, 2].sqrt()))

    result = rotoscale_suite(predict, posed, count=4, zoom_out=[1.44])
    assert (result.clean, result.mean, result.scale_error) == (100, 50, pytest.approx(20, abs=1e-3))


@pytest.mark.parametrize("factors", [[], [0], [float("nan")]])
def test_bad_factors_are_refused(factors):
    with pytest.raises(InputError, match="positive factors"):
        rotoscale_suite(scores, posed, zoom_out=factors)


def test_the_unchanged_images_count_towards_stability_only_if_the_grid_holds_them():
    assert rotoscale_suite(scores, posed, count=2, zoom_out=[1.25]).stable == 100
    result = rotoscale_suite(scores, posed, count=2, zoom_out=[1.25, 1, 1.25])
    assert (result.stable, list(result.by_zoom), len(result.conditions)) == (50, [1.25, 1], 4)
