"""What the report says about a folder and its poses."""

from collections.abc import Mapping

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, PoseRow, Verdict, poses_of
from mmcanon.geometry import Pose
from mmcanon.reports import Example, Findings, save_alignment_page

from ._canonicalizer import sample_rows
from ._photos import read_view, thread_map
from ._results import Results
from ._thumbnails import Thumbnails, batches

_EXAMPLES = 24
_EXAMPLE_SIZE = 128
_SAMPLE = 1000  # how many images the means take in, which bounds their time and memory
_BATCH = 128


def write_report(
    results: Results,
    photos: Thumbnails,
    rows: Mapping[str, PoseRow],
    canonicalizer: Canonicalizer,
    advice: str,
    progress: Progress,
) -> None:
    source, task = results.settings.source.resolve(), progress.add_task("Writing the report", total=None)
    names, poses = list(rows), poses_of(list(rows.values()))
    places = {name: place for place, name in enumerate(photos.names)}
    picks = np.random.default_rng(0).permutation(len(names))[:_SAMPLE].tolist()
    before = photos.views[[places[names[pick]] for pick in picks]]
    after = _aligned(before, poses[picks])
    second_look = canonicalizer.estimate_all(batches(after, sample_rows(len(after), canonicalizer.scorer))).pose
    confidence = {index: row.confidence for index, row in enumerate(rows.values()) if row.confidence is not None}

    def example(index: int) -> Example:
        name, pose = names[index], poses[index]
        pictures = (read_view(source / name, _EXAMPLE_SIZE, undone) for undone in (None, pose))
        return Example(name, pose.degrees.item(), confidence.get(index), *pictures)

    most_turned = poses.degrees.abs().argsort(descending=True, stable=True)[:_EXAMPLES].tolist()
    least_certain = sorted(confidence, key=confidence.__getitem__)[:_EXAMPLES]
    findings = Findings(
        folder=source.name,
        before=poses,
        after=second_look,
        variances=results.record["variances"],
        mean_before=before.mean(axis=0),
        mean_after=after.mean(axis=0),
        most_turned=list(thread_map(example, most_turned)),
        least_certain=list(thread_map(example, least_certain)),
        unreadable=photos.unreadable,
        verdict=Verdict(**results.record["verdict"]),
        at_random=list(thread_map(example, picks[:_EXAMPLES])),
    )
    save_alignment_page(results.report, findings, advice)
    progress.update(task, total=1, completed=1)


def _aligned(views: np.ndarray, poses: Pose) -> np.ndarray:
    aligned = np.empty(views.shape, np.uint8)
    for start in range(0, len(views), _BATCH):
        part = slice(start, start + _BATCH)
        batch = torch.from_numpy(views[part]).permute(0, 3, 1, 2).float()
        aligned[part] = poses[part].inverse().warp_batch(batch).round().permute(0, 2, 3, 1).numpy()
    return aligned
