"""What the report says about a folder and its poses."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
import torch
from rich.progress import Progress

from mmcanon.canon import Canonicalizer, PoseRow, Verdict, poses_of
from mmcanon.geometry import Pose
from mmcanon.reports import Findings, Panel, Sample, save_alignment_page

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
    *,
    anchors: Collection[str] = (),
    keys: tuple[Sequence[str], Callable[[str], Sequence[object]]] = (("path",), lambda name: (name,)),
    pictures: Callable[[str], np.ndarray] | None = None,
) -> None:
    """`anchors` are the names whose angles were given, which the page saves again with any corrections.

    For boxes, `keys` gives the columns that name a row and a name's cells in them, and `pictures` a name's square.
    """
    settings, task = results.settings, progress.add_task("Writing the report", total=None)
    source, (key_columns, key_of) = settings.source.resolve(), keys
    places = {name: place for place, name in enumerate(photos.names)}
    shown = {name: rows[name] for name in photos.names if name in rows}  # a video keeps only some of its boxes' views
    names, poses = list(shown), poses_of(list(shown.values()))
    picks = np.random.default_rng(0).permutation(len(names))[:_SAMPLE].tolist()
    before = photos.views[[places[names[pick]] for pick in picks]]
    after = _aligned(before, poses[picks])
    second_look = canonicalizer.estimate_all(batches(after, sample_rows(len(after), canonicalizer.scorer))).pose
    confidence = {index: row.confidence for index, row in enumerate(shown.values()) if row.confidence is not None}

    def panel(index: int) -> Panel:
        name, pose = names[index], poses[index]
        if pictures is None:
            image, aligned = (read_view(source / name, _EXAMPLE_SIZE, undone) for undone in (None, pose))
        else:
            image = pictures(name)
            aligned = pose.inverse().as_warp(image.shape[:2]).warp_image(image, "edge")
        caption = f"confidence {confidence[index]:.2f}" if index in confidence else ""
        return Panel(image, caption, beside=[aligned], path=name)

    most_turned = poses.degrees.abs().argsort(descending=True, stable=True)[:_EXAMPLES].tolist()
    least_certain = sorted(confidence, key=confidence.__getitem__)[:_EXAMPLES]
    saved = [names[index] for index in (*picks[:_EXAMPLES], *least_certain, *most_turned)]
    saved += [name for name in anchors if name in rows]
    findings = Findings(
        folder=source.name,
        before=poses_of(list(rows.values())),
        after=second_look,
        variances=results.record["variances"],
        mean_before=before.mean(axis=0),
        mean_after=after.mean(axis=0),
        at_random=list(thread_map(panel, picks[:_EXAMPLES])),
        most_turned=list(thread_map(panel, most_turned)),
        least_certain=list(thread_map(panel, least_certain)),
        samples={name: Sample(key_of(name), rows[name], name in anchors) for name in saved},
        key_columns=key_columns,
        unreadable=photos.unreadable,
        verdict=Verdict(**results.record["verdict"]),
        scorer=settings.scorer if settings.canonicalizer is None else None,
        upright=results.record.get("upright") if settings.scorer == "features" else None,
        reason=results.record.get("reason", ""),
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
