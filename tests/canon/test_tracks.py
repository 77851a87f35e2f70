import numpy as np
import pytest
import torch

from mmcanon.canon import Canonicalizer, TrackCanonicalizer, smooth_track
from mmcanon.errors import InputError
from tests.tracks import HeadScorer, draw_subjects, gap


def evidence(degrees):
    logits = torch.tensor(20 * np.cos(np.radians(np.arange(72) * 5 - np.array(degrees)[:, None])))
    return logits.log_softmax(dim=1).numpy()


def test_swaps_of_head_and_tail_are_mended_and_get_no_confidence():
    truth, swapped = 151.5 + 3 * np.arange(60), [0, 1, 20, 21, 22, 23, 24, 59]
    seen = truth + 180 * np.isin(np.arange(60), swapped)
    angles, confidence = smooth_track(evidence(seen), np.arange(60))
    errors = gap(np.degrees(angles), truth)
    assert errors.max() < 10
    assert np.median(errors) < 1.5
    assert np.flatnonzero(confidence < 0.5).tolist() == swapped


def test_a_subject_may_turn_round_in_a_gap_but_not_between_two_frames():
    seen, frames = [0] * 20 + [180] * 3, np.arange(23)
    assert gap(np.degrees(smooth_track(evidence(seen), frames)[0]), 0).max() < 1
    frames[20:] += 100
    assert gap(np.degrees(smooth_track(evidence(seen), frames)[0]), seen).max() < 1


def test_a_time_lapse_whose_headings_jump_is_left_as_it_is():
    truth = np.random.default_rng(0).uniform(-180, 180, 100)
    assert gap(np.degrees(smooth_track(evidence(truth), np.arange(100))[0]), truth).max() < 5


def test_a_live_track_keeps_its_head_until_it_is_forgotten():
    follower, boxes = TrackCanonicalizer(Canonicalizer(HeadScorer()), forget_after=2), [[20, 20, 60, 60]]

    def heading(degrees, track):
        return follower.update(draw_subjects([(40, 40, degrees)]), torch.tensor(boxes), track)[0].degrees.item()

    assert gap([heading(degrees, [7]) for degrees in (60, 60, 60, 60, 240, 60)], 60).max() < 3
    assert gap(heading(240, None), 240) < 3
    assert gap(heading(240, [7]), 60) < 3
    for _ in range(3):
        assert len(follower.update(draw_subjects([]), [])[0]) == 0
    assert gap(heading(240, [7]), 240) < 3


def test_grey_frames_and_empty_boxes_are_taken_and_other_input_is_refused():
    follower, frame = TrackCanonicalizer(Canonicalizer(HeadScorer())), draw_subjects([(40, 40, -30)])
    pose, confidence = follower.update(frame[..., 0], [[20, 20, 60, 60], [5, 5, 5, 9], [900, 0, 950, 50]], [1, 2, 3])
    assert pose.degrees.tolist() == pytest.approx([-30, 0, 0], abs=3)
    assert confidence[1:].tolist() == [0, 0]
    for arguments in ((frame / 255, []), (frame, [1, 2, 3, 4]), (frame, [[1, 2, 3, 4]] * 2, [5, 5])):
        with pytest.raises(InputError):
            follower.update(*arguments)


def test_a_lost_box_or_track_is_taken_and_boxes_in_other_terms_are_refused():
    follower, frame = TrackCanonicalizer(Canonicalizer(HeadScorer())), draw_subjects([(40, 40, -30)])
    for boxes in ([[90, 20, 40, 40]], [[0.1, 0.2, 0.4, 0.6]]):
        with pytest.raises(InputError, match="corners x1, y1, x2, y2 in pixels"):
            follower.update(frame, boxes)
    with pytest.raises(InputError, match="tracks must be an array of numbers"):
        follower.update(frame, [[20, 20, 60, 60]], ["female"])
    pose, _ = follower.update(frame, [[20, 20, 60, 60], [np.nan] * 4], [None, 2])
    assert pose.degrees.tolist() == pytest.approx([-30, 0], abs=3)
    assert follower.update(frame, [[60, 20, 59, 60]], [2])[1].tolist() == [0]
