import math

import pytest
import torch

from mmcanon.ssl.training._methods import SinkhornLoss


def test_each_view_learns_the_other_views_target():
    """Two images and two outputs, at a temperature whose exponential float32 cannot hold."""
    teacher = [torch.eye(2), torch.eye(2)]
    agrees, undecided = torch.eye(2), torch.zeros(2, 2)
    loss = SinkhornLoss(student_temp=0.5)(teacher, [agrees, agrees, undecided], teacher_temp=0.005)
    assert loss.item() == pytest.approx((math.log(1 + math.exp(-2)) + math.log(2)) / 2)


def test_a_teacher_that_prefers_one_output_for_every_image_teaches_nothing():
    collapsed = torch.tensor([[1.0, 0, 0, 0]] * 6)
    student = torch.zeros(2, 6, 4, requires_grad=True)
    SinkhornLoss(0.1)([collapsed, collapsed], list(student), 0.04).backward()
    assert student.grad.abs().max() < 1e-6


def test_one_odd_image_cannot_take_all_outputs_and_leave_a_single_one_to_the_rest():
    teacher = torch.zeros(16, 32)
    teacher[0, 1:] = 0.2
    student = torch.zeros(2, 8, 32, requires_grad=True)
    SinkhornLoss(1)(teacher.chunk(2), list(student), 0.005).backward()
    excess_share_of_each_output = -student.grad.sum(dim=(0, 1))
    assert excess_share_of_each_output.abs().max() < 1e-4
