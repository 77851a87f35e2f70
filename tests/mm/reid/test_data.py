from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import DefaultSampler
from mmpretrain.structures import DataSample

from mmcanon.errors import InputError
from mmcanon.mm import reid
from mmcanon.mm.reid import PairBatchSampler, RankingMetric

# Serialising runs a slow garbage collection.
Market1501, DeepSportradar = (partial(kind, serialize_data=False) for kind in (reid.Market1501, reid.DeepSportradar))


def column(dataset, key):
    return [dataset.get_data_info(index)[key] for index in range(len(dataset))]


def test_market_keeps_junk_and_distractors_in_the_gallery_only(market):
    train, query, gallery, test = (Market1501(market, split) for split in ("train", "query", "gallery", "test"))
    assert Counter(column(train, "gt_label")) == {2: 4, 7: 4, 10: 4, 11: 4, 12: 1}
    assert column(query, "gt_label") == [1, 3, 4]
    assert column(gallery, "gt_label") == [-1, 0, 1, 1, 1, 3, 3, 3, 4, 4, 4]
    assert column(gallery, "camera") == [2, 2, *[1, 2, 3] * 3]
    assert column(test, "img_path") == column(query, "img_path") + column(gallery, "img_path")
    assert column(test, "is_query") == [True] * 3 + [False] * 11


def test_renumbering_counts_the_training_identities_from_zero(market):
    train = Market1501(market, renumber=True)
    assert [int(train.CLASSES[label]) for label in column(train, "gt_label")] == column(Market1501(market), "gt_label")
    assert len(train.CLASSES) == 5


def test_the_frame_limit_spreads_over_time_and_spares_the_test_set(sportradar):
    names = [Path(path).stem for path in column(DeepSportradar(sportradar, max_frames=3), "img_path")]
    assert set(names) == {"0_5_0", "0_5_5", "0_5_10", "1_5_0", "1_5_1", "1_5_2", "2_5_0"}
    assert len(DeepSportradar(sportradar)) == 15
    assert column(DeepSportradar(sportradar, "gallery", max_frames=1), "camera") == [None] * 9


def test_wrong_folders_and_options_are_named(market, sportradar, tmp_path):
    with pytest.raises(InputError, match=r"bounding_box_train does not exist.*--data-root"):
        Market1501(sportradar)
    with pytest.raises(InputError, match="max_frames"):
        DeepSportradar(sportradar, max_frames=0)
    (tmp_path / "reid_training").symlink_to(market / "query")
    with pytest.raises(InputError, match="names like 12_0_7"):
        DeepSportradar(tmp_path)


class Identities(list):
    def get_data_info(self, index):
        return {"gt_label": self[index]}


def batches(ids, batch_size, epoch=0, rank=0, world_size=1, seed=0):
    sampler = DefaultSampler(Identities(ids), seed=seed)
    sampler.rank, sampler.world_size = rank, world_size
    pairs = PairBatchSampler(sampler, batch_size)
    sampler.set_epoch(epoch)
    dealt = list(pairs)
    assert len(dealt) == len(pairs)
    return dealt


@given(st.lists(st.sampled_from([1, 2, 3, 7, 40]), min_size=2, max_size=12), st.integers(2, 6), st.integers(0, 99))
def test_batches_are_full_of_distinct_pairs_however_uneven_the_identities(counts, pairs, epoch):
    ids = np.arange(len(counts)).repeat(counts)
    dealt, pairs = np.array(batches(ids, 2 * pairs, epoch)), min(pairs, len(counts))
    leaders, partners = dealt[:, 0::2], dealt[:, 1::2]
    assert (ids[leaders] == ids[partners]).all()
    assert all(len(set(row)) == pairs for row in ids[leaders])
    assert ((leaders == partners) == (np.array(counts)[ids[leaders]] == 1)).all()
    assert len(np.unique(leaders)) == leaders.size
    one_more = len(dealt) + 1
    assert np.minimum(counts, one_more).sum() < one_more * pairs


def test_epochs_and_seeds_differ_and_repeat():
    ids = np.arange(10).repeat(6)
    assert batches(ids, 8) == batches(ids, 8)
    assert batches(ids, 8, epoch=1) != batches(ids, 8) != batches(ids, 8, seed=1)
    assert sorted(np.array(batches(ids, 8))[:, 0::2].flat) == list(range(60))


@pytest.mark.parametrize("world_size", [2, 3, 20])
def test_processes_share_out_one_epoch_in_equal_numbers_of_steps(world_size):
    ids = np.arange(10).repeat(6)
    whole, shares = batches(ids, 8), [batches(ids, 8, 0, rank, world_size) for rank in range(world_size)]
    in_turn = [batch for step in zip(*shares, strict=True) for batch in step]
    assert in_turn[: len(whole)] == whole
    assert len(in_turn) < len(whole) + world_size


def test_partners_come_from_another_camera_where_there_is_one():
    samples = [(0, 1)] * 5 + [(0, 2)] + [(1, 3)] * 6

    class Filmed(list):
        def get_data_info(self, index):
            return dict(zip(("gt_label", "camera"), self[index], strict=True))

    pairs = np.reshape(list(PairBatchSampler(DefaultSampler(Filmed(samples), seed=0), 4, across_cameras=True)), (-1, 2))
    assert sorted(pairs[:, 0]) == list(range(12))
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert {frozenset(samples[index] for index in pair) for pair in pairs} == set(
        map(frozenset, ([(0, 1), (0, 2)], [(1, 3)]))
    )


def test_unusable_batches_are_refused():
    with pytest.raises(InputError, match="batch_size"):
        batches([1, 2, 3], 5)
    with pytest.raises(InputError, match="two or more identities"):
        batches([1, 1], 4)


def evaluate(dataset, angle_of, **options):
    metric = RankingMetric(ranks=(1, 2), **options)
    for info in map(dataset.get_data_info, range(len(dataset))):
        angle = torch.tensor(float(angle_of(info)))
        sample = DataSample(embedding=torch.stack([angle.cos(), angle.sin()]), **info).set_gt_label(info["gt_label"])
        metric.process(None, [sample.to_dict()])
    return metric.evaluate(len(dataset))


def test_the_metric_follows_markets_protocol(market):
    """Each identity has its direction. Its other cameras lie further off than junk, and for 1, than the distractor."""

    def angle_of(info):
        return {-1: 3.01, 0: 1.01}.get(info["gt_label"], info["gt_label"] + 0.1 * (info["camera"] - 1))

    expected = {"mAP": 100 * ((1 / 2 + 2 / 3) / 2 + 1 + 1) / 3, "rank1": 200 / 3, "rank2": 100}
    expected = {f"reid/{name}": value for name, value in expected.items()}
    assert evaluate(Market1501(market, "test"), angle_of, rerank=False) == pytest.approx(expected)
    unchanged = evaluate(Market1501(market, "test"), angle_of, rerank={"original_weight": 1})
    assert unchanged["reid/reranked/mAP"] == pytest.approx(expected["reid/mAP"])


def test_the_metric_drops_nothing_of_deepsportradar_and_needs_both_sides(sportradar):
    assert evaluate(DeepSportradar(sportradar, "test"), lambda info: info["gt_label"])["reid/mAP"] == 100
    with pytest.raises(InputError, match="split='test'"):
        evaluate(DeepSportradar(sportradar, "gallery"), lambda info: 0)
    with pytest.raises(InputError, match="algorithm_keys"):
        RankingMetric().process(None, [{"embedding": torch.ones(2), "gt_label": 1}])
