"""What other Pythons, devices and several processes ask of the code."""

import numpy as np
import pytest
import torch

from mmcanon.canon import OrbitScorer, PoseTable
from mmcanon.evaluation import best_threshold, counting_metrics, squared_distances
from mmcanon.geometry import Pose
from tests.support import python


def test_mmengine_works_without_the_function_that_python_3_14_removed():
    script = (
        "import pkgutil; vars(pkgutil).pop('find_loader', None); import mmcanon.mm\n"
        "from mmengine.utils.dl_utils import mmcv_full_available; mmcv_full_available()\n"
        "print(pkgutil.find_loader('json') is not None, pkgutil.find_loader('mmcv.absent'))"
    )
    assert python("-c", script).stdout.split() == ["True", "None"]


def test_the_steps_and_the_workarounds_load_without_mmpretrain():
    python("-c", "import sys; sys.modules['mmpretrain'] = None; import mmcanon.mm.transforms")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_metrics_take_tensors_that_numpy_refuses(dtype):
    """NumPy refuses a tensor on a GPU as it does one that needs gradients, and one cure serves both."""
    points = torch.tensor([[0, 0], [3, 4]], dtype=dtype, requires_grad=True)
    assert squared_distances(points, points).tolist() == [[0, 25], [25, 0]]
    assert counting_metrics([points], [points[:1]], radii=[1])["precision@1"] == 50
    assert best_threshold([points[1] / 4], torch.tensor([1])) == 0.75


def test_a_pose_table_keeps_no_gradients():
    table = PoseTable(["a", "b"])
    table.compose(np.array([1]), Pose(torch.ones(1, requires_grad=True)))
    assert (table[:].angle.tolist(), table[:].angle.requires_grad) == ([0, 1], False)


@pytest.mark.parametrize("backbone", ["test_efficientnet", "mobilenetv3_small_050", "test_resnet"])
def test_every_learning_parameter_of_an_orbit_scorer_gets_a_gradient(backbone):
    scorer = OrbitScorer(backbone, input_size=32, stage=-2, pretrained=False)
    assert all(parameter.grad is None for parameter in scorer.parameters())
    scorer(torch.randn(2, 3, 32, 32)).square().sum().backward()
    assert all(parameter.grad is not None for parameter in scorer.parameters())
