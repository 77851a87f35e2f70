"""What the report says about a folder and its poses."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from mmcanon.canon import Canonicalizer, FeatureScorer, PoseRow, SceneScorer, Verdict, poses_of
from mmcanon.geometry import Pose
from mmcanon.reports import Example, Findings

from ._photos import read_view, thread_map
from ._thumbnails import Thumbnails
from ._verdict import doubts, with_doubts
from ._views import estimate_all

_EXAMPLES = 24
_EXAMPLE_SIZE = 128
_SAMPLE = 2500  # how many images the means and the second look take in, which bounds their time and memory
_COSTLY_SAMPLE = 100  # for the second look of a pretrained backbone
_BATCH = 128


def gather_findings(
    source: Path,
    photos: Thumbnails,
    rows: Mapping[str, PoseRow],
    canonicalizer: Canonicalizer,
    variances: Sequence[float],
    verdict: Verdict,
) -> Findings:
    names, poses = list(rows), poses_of(list(rows.values()))
    places = {name: place for place, name in enumerate(photos.names)}
    picks = np.random.default_rng(0).permutation(len(names))[:_SAMPLE].tolist()
    before = photos.views[[places[names[pick]] for pick in picks]]
    after = _aligned(before, poses[picks])
    has_features = isinstance(canonicalizer.scorer, FeatureScorer | SceneScorer)
    second_look = estimate_all(canonicalizer, after[: _COSTLY_SAMPLE if has_features else None]).pose
    confidence = {index: row.confidence for index, row in enumerate(rows.values()) if row.confidence is not None}

    def example(index: int) -> Example:
        name, pose = names[index], poses[index]
        pictures = (read_view(source / name, _EXAMPLE_SIZE, undone) for undone in (None, pose))
        return Example(name, pose.degrees.item(), confidence.get(index), *pictures)

    if not has_features:  # which leaves unsure photos alone, and so does not need to settle on them
        verdict = with_doubts(verdict, doubts(second_look, list(confidence.values()), variances))
    most_turned = poses.degrees.abs().argsort(descending=True, stable=True)[:_EXAMPLES].tolist()
    least_certain = sorted(confidence, key=confidence.__getitem__)[:_EXAMPLES]
    return Findings(
        folder=source.name,
        before=poses,
        after=second_look,
        variances=variances,
        mean_before=before.mean(axis=0),
        mean_after=after.mean(axis=0),
        most_turned=list(thread_map(example, most_turned)),
        least_certain=list(thread_map(example, least_certain)),
        unreadable=photos.unreadable,
        verdict=verdict,
        at_random=list(thread_map(example, picks[:_EXAMPLES])),
    )


def _aligned(views: np.ndarray, poses: Pose) -> np.ndarray:
    aligned = np.empty(views.shape, np.uint8)
    for start in range(0, len(views), _BATCH):
        part = slice(start, start + _BATCH)
        batch = torch.from_numpy(views[part]).permute(0, 3, 1, 2).float()
        aligned[part] = poses[part].inverse().warp_batch(batch).round().permute(0, 2, 3, 1).numpy()
    return aligned
