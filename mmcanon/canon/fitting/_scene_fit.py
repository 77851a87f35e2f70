"""Fitting a `SceneScorer` to upright photos of anything."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file, save
from torch import Tensor

from mmcanon.canon.scorers import SceneScorer, as_logits, require_positive
from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.files import data_digest, file_digest, read_image, write_bytes

from ._scene_views import SceneViews, scene_views

_BATCH = 16  # photos, each at four turns
_RATE = 2e-3
_DECAY = 0.05
_PLACES = 40  # of a view's tokens, drawn anew at each step
_DROPPED_CHANNELS = 0.2
_SMOOTHING = 0.05
_CONCENTRATION = 20.0  # about 13 degrees, since few photos are exactly level


def fit_scene_scorer(
    scorer: SceneScorer, photos: Sequence[Path], views: int = 6, epochs: int = 10, cache: Path | None = None
) -> None:
    """Train the scorer's head, on the CPU, to find the way up of photos that are all upright.

    Args:
        scorer: Its head is changed in place.
        photos: Image files. They need no labels.
        views: How many views of each photo the backbone reads, at four turns each. A view takes 370 kB of memory.
        epochs: How many times the head sees each view.
        cache: A folder that keeps the backbone's tokens for the next fit.
    """
    require_positive(views=views, epochs=epochs)
    if not photos:
        raise InputError("There are no photos to fit the scorer to")
    with torch.random.fork_rng([]):
        banks = [_views(scorer, photos, number, cache) for number in range(views)]
        with torch.autocast("cpu", enabled=False):  # a caller's autocast would keep the first step's weights
            _train(scorer, banks, epochs)


def _views(scorer: SceneScorer, photos: Sequence[Path], number: int, cache: Path | None) -> SceneViews:
    """Square and round views take turns, and the first two show the photos as they are."""
    file = cache and cache / f"{data_digest([scorer.arguments(), *map(file_digest, photos)], [])}-{number}.safetensors"
    if file and file.exists():
        return SceneViews(**load_file(file))
    torch.manual_seed(number)
    parts = [
        scene_views(scorer, [Image.fromarray(read_image(photo))], is_round=number % 2 == 1, is_varied=number > 1)
        for photo in track(photos, f"Reading view {number + 1}")
    ]
    views = SceneViews(*map(torch.cat, zip(*parts, strict=True)))
    if file:
        write_bytes(file, save(views._asdict()))
    return views


def _train(scorer: SceneScorer, banks: Sequence[SceneViews], epochs: int) -> None:
    torch.manual_seed(0)
    head, sample = scorer.head, torch.cat([bank.tokens[:100] for bank in banks]).flatten(0, 2).float()
    head.mean.copy_(sample.mean(dim=0))
    head.spread.copy_(sample.std(dim=0).clamp(min=1e-3))
    steps = epochs * math.ceil(len(banks) * len(banks[0].tokens) / _BATCH)
    optimizer = torch.optim.AdamW(head.parameters(), _RATE, weight_decay=_DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=steps + 1, pct_start=0.15)
    for _ in track(range(steps), "Training the head"):
        numbers, rows = torch.randint(len(banks), (_BATCH,)), torch.randint(len(banks[0].tokens), (_BATCH,))
        places = torch.randperm(len(scorer._grid))[:_PLACES]
        tokens = torch.stack([banks[n].tokens[row][:, places] for n, row in zip(numbers, rows, strict=True)]).float()
        angles = torch.stack([banks[n].angles[row] for n, row in zip(numbers, rows, strict=True)])
        kept = torch.nn.functional.dropout(torch.ones(_BATCH, 1, 1, len(head.mean)), _DROPPED_CHANNELS)
        waves = head(head.mean + (tokens - head.mean) * kept, scorer._grid[places])
        loss = torch.where(numbers[:, None] % 2 == 1, _loss(waves, angles, scorer.bins), _loss(waves, angles, 4))
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
        schedule.step()


def _loss(waves: Tensor, angles: Tensor, bins: int) -> Tensor:
    offsets = torch.arange(bins) * math.tau / bins - angles[..., None]
    target = (1 - _SMOOTHING) * (_CONCENTRATION * offsets.cos()).softmax(dim=-1) + _SMOOTHING / bins
    return -(target * as_logits(waves, bins).log_softmax(dim=-1)).sum(dim=-1)
