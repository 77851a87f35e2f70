"""Warps and scorers under autocast on the device, against float32 on the CPU."""

import copy

import pytest
import torch

from mmcanon.canon import Canonicalizer, GroupResNet, PolarScorer, RotoScaleResNet, SteerableResNet
from mmcanon.geometry import Pose
from mmcanon.vision import warp_batch, warp_batch_homography
from tests.support import specimen_batch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
each_precision = pytest.mark.parametrize(
    "low", [torch.bfloat16, torch.float16] if DEVICE == "cuda" else [torch.bfloat16]
)

WARPS = {
    "pose": lambda images: Pose.from_degrees([33.0, -140.0], [1.2, 0.9]).warp_batch(images, fill=0.5),
    "mobius": lambda images: warp_batch(images, c=[0.3, 0], fill=0.5),
    "homography": lambda images: warp_batch_homography(images, [[1, 0, 0], [0, 0.5, 0], [0, 0.4, 1]]),
}
SCORERS = {
    "polar": lambda: PolarScorer(width=4, augment=True),
    "group": lambda: GroupResNet(width=2, input_size=33),
    "steerable": lambda: SteerableResNet(width=2, input_size=49),
    "rotoscale": lambda: RotoScaleResNet(width=2, order=4, scales=2),
}


@each_precision
@pytest.mark.parametrize("name", WARPS)
def test_warps_keep_float32_grids(name, low):
    images = torch.rand(2, 3, 224, 224)  # on noise, a grid in half precision would be off by a tenth and more
    with torch.autocast(DEVICE, low):
        warped = WARPS[name](images.to(DEVICE))
    assert (warped.device.type, warped.dtype) == (DEVICE, torch.float32)
    torch.testing.assert_close(warped.cpu(), WARPS[name](images), atol=1e-3, rtol=0)


@each_precision
@pytest.mark.parametrize("name", SCORERS)
def test_a_canonicalizer_learns_and_believes_as_in_float32(name, low):
    images = specimen_batch([0, 40, 130, 250])
    reference = Canonicalizer(SCORERS[name](), turned_copies=1)
    moved = copy.deepcopy(reference).to(DEVICE)
    with torch.autocast(DEVICE, low):
        with torch.no_grad():
            belief = moved.eval().posterior(images.to(DEVICE)).log_probabilities
        estimate = moved.train().estimate(images.to(DEVICE))
        aligned = moved.undo(images.to(DEVICE), estimate.pose)
    torch.testing.assert_close(belief.cpu(), reference.eval().posterior(images).log_probabilities, atol=0.05, rtol=0)
    assert {estimate.pose.angle.dtype, estimate.prior_loss.dtype, aligned.dtype} == {torch.float32}
    (estimate.prior_loss.mean() + aligned.mean()).backward()
    gradients = torch.cat([weights.grad.flatten() for weights in moved.parameters() if weights.grad is not None])
    assert gradients.isfinite().all()
    assert gradients.any()
