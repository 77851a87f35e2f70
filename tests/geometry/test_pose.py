import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmcanon.geometry import Pose, disc, shift_spread
from tests.support import arc

shifts = st.none() | st.tuples(st.floats(-0.06, 0.06), st.floats(-0.06, 0.06))
poses = st.builds(Pose.from_degrees, st.floats(-720, 720), st.floats(0.7, 1.4), shifts, st.none() | st.booleans())
sizes = st.tuples(st.integers(48, 80), st.integers(48, 80))


def blob(size, xy):
    y, x = np.indices(size)
    return np.exp(-((x - xy[0]) ** 2 + (y - xy[1]) ** 2) / 8).astype(np.float32)


def centre_of(image):
    y, x = np.indices(image.shape)
    return np.array([(x * image).sum(), (y * image).sum()]) / image.sum()


def test_a_positive_angle_turns_counter_clockwise():
    image = np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype=np.uint8)
    quarter = Pose.from_degrees(90)
    assert np.array_equal(quarter.warp_image(image), np.rot90(image))
    batch = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(quarter.warp_batch(batch), batch.rot90(1, (2, 3)))
    np.testing.assert_allclose(quarter.warp_points([[8, 4]], (9, 9)), [[4, 0]], atol=1e-5)


def test_a_scale_above_one_enlarges():
    np.testing.assert_allclose(Pose(scale=2).warp_points([[5, 4]], (9, 9)), [[6, 4]])


@given(poses, poses)
def test_composition_and_inverse(first, second):
    points, size = [[3.0, 40.0], [20.0, 7.0]], (48, 64)
    stepwise = second.warp_points(first.warp_points(points, size), size)
    np.testing.assert_allclose((second @ first).warp_points(points, size), stepwise, atol=1e-3)
    assert arc(first @ first.inverse(), Pose()) < 1e-3
    assert (first @ first.inverse()).scale == pytest.approx(1)
    assert abs((second @ first).degrees) <= 180.001


def test_the_mirror_comes_first_and_the_shift_last():
    image = np.random.default_rng(0).integers(1, 256, (8, 8), dtype=np.uint8)
    posed = Pose.from_degrees(90, shift=(0.25, 0.125), mirror=True).warp_image(image)
    assert np.array_equal(posed[1:, 2:], np.rot90(np.fliplr(image))[:-1, :-2])
    assert not posed[:, :2].any()


@given(poses, poses, poses)
def test_poses_are_a_group_and_matrices_represent_it(a, b, c):
    def assert_same(left, right):
        torch.testing.assert_close(left, right, atol=1e-4, rtol=0)

    assert_same(((a @ b) @ c).matrix, (a @ (b @ c)).matrix)
    assert_same((a @ b).matrix, a.matrix @ b.matrix)
    assert_same((a @ b).inverse().matrix, (b.inverse() @ a.inverse()).matrix)
    for identity in (a @ a.inverse(), a.inverse() @ a):
        assert_same(identity.matrix, torch.eye(3))
    assert_same((Pose() @ a @ Pose()).matrix, a.matrix)
    offset = (a.matrix @ torch.tensor([0.25, -0.5, 1]))[:2].numpy()
    np.testing.assert_allclose(
        a.warp_points([[49.5 + 10, 19.5 - 20]], (40, 100))[0], offset * 40 + (49.5, 19.5), atol=1e-3
    )


@given(st.lists(poses, min_size=3, max_size=3))
def test_no_part_is_lost_on_the_way_through_a_batch(singles):
    batch, matrices = Pose.cat(singles), torch.stack([pose.matrix for pose in singles])
    same = [batch, Pose.from_tensor(batch.as_tensor()), batch.detach().to("cpu")]
    for copy in (*same, Pose.cat([batch[0], batch[..., 1:]]), batch.replace(scale=batch.scale)):
        torch.testing.assert_close(copy.matrix, matrices, atol=1e-4, rtol=0)
    chosen = batch.where(torch.tensor([True, False, True]), singles[0])
    torch.testing.assert_close(chosen.matrix, matrices[[0, 0, 2]])
    images = torch.rand(3, 1, 12, 16)
    alone = torch.cat([pose.warp_batch(image[None]) for pose, image in zip(singles, images, strict=True)])
    torch.testing.assert_close(batch.warp_batch(images), alone, atol=1e-4, rtol=0)


def test_the_spread_of_shifts():
    assert shift_spread(Pose(shift=[[0.3, 0.5], [0.3, 0.3]])) == pytest.approx((0.5, 0.01))


@given(poses, sizes)
def test_arrays_batches_and_points_move_alike(pose, size):
    start = (size[1] / 2 + 5, size[0] / 2 - 4)
    image, target = blob(size, start), pose.warp_points([start], size)[0]
    np.testing.assert_allclose(centre_of(pose.warp_image(image)), target, atol=0.1)
    warped = pose.warp_batch(torch.from_numpy(image)[None, None])[0, 0].numpy()
    np.testing.assert_allclose(centre_of(warped), target, atol=0.1)


def test_uncovered_corners_take_each_channels_fill():
    warped = Pose.from_degrees([45.0]).warp_batch(torch.ones(1, 3, 16, 16), fill=torch.tensor([-1.0, -2.0, -3.0]))
    assert warped[0, :, 0, 0].tolist() == [-1, -2, -3]
    torch.testing.assert_close(warped[0, :, 8, 8], torch.ones(3))


def test_autocast_does_not_touch_the_grid():
    pose, images = Pose.from_degrees([33.0]), torch.rand(1, 3, 224, 224)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        inside = pose.warp_batch(images)
    assert torch.equal(inside, pose.warp_batch(images))


def test_several_poses_do_not_go_on_one_image():
    with pytest.raises(ValueError, match="one pose"):
        Pose([0.0, 1.0]).warp_image(np.zeros((4, 4)))


@pytest.mark.parametrize("side", [16, 17])
def test_the_disc_is_centred(side):
    weights = disc((side, side))
    assert np.array_equal(weights, np.rot90(weights))
    assert weights[0, 0] == 0
    assert weights.sum() == pytest.approx(np.pi * (side / 2 - 0.5) ** 2, rel=0.02)
