import pytest
import torch

from mmcanon.errors import InputError
from mmcanon.evaluation import Prediction, rotation_suite
from mmcanon.geometry import Pose


def turned(pose):
    """Four images, each of which is just its number and its angle, in two batches."""
    for numbers in ([0, 1, 2], [3]):
        yield torch.tensor([[number, pose.degrees] for number in numbers]), torch.zeros(len(numbers), dtype=torch.long)


def scores(images):
    """Images 0 and 1 are always right, 2 always wrong, and 3 right only when upright."""
    number, degrees = images.T
    return torch.nn.functional.one_hot(((number == 2) | ((number == 3) & (degrees != 0))).long(), 2)


def test_figures_worked_by_hand():
    result = rotation_suite(scores, turned)
    assert result.degrees[1] == pytest.approx(360 / 17)
    assert result.top1 == [75] + [50] * 16
    assert (result.clean, result.stable, result.follows, result.samples) == (75, 75, None, 4)
    assert result.mean == pytest.approx((75 + 16 * 50) / 17)


def test_a_pose_follows_whatever_its_offset_and_a_fixed_one_does_not():
    def predict(images):
        number, degrees = images.T
        return Prediction(scores(images), Pose.from_degrees(170 + degrees * (number != 0)))

    assert rotation_suite(predict, turned).follows == 75


def test_the_stored_result_keeps_its_layout():
    figures = {"samples": 4, "clean": 75, "mean": 62.5, "stable": 75, "follows": None}
    conditions = [{"degrees": 0, "top1": 75}, {"degrees": 180, "top1": 50}]
    stored = rotation_suite(scores, turned, count=2).as_dict()
    assert stored == {"version": 1, "suite": "rotation", **figures, "conditions": conditions}


def test_a_test_set_that_changes_its_order_is_refused():
    def shuffled(pose):
        order = torch.tensor([1, 0] if pose.differs() else [0, 1])
        return [(torch.eye(2)[order], order)]

    with pytest.raises(InputError, match="in the same order"):
        rotation_suite(torch.clone, shuffled)
