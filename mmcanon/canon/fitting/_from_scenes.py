"""Fitting a `SceneScorer` on turned views of photos that are all upright."""

import hashlib
import math
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torchvision.transforms import v2

from mmcanon.backbones import IMAGENET_STD
from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._verdict import Verdict
from mmcanon.canon.scorers import BLACK, SceneScorer, as_logits, normalise_for_scorer, require_positive, round_view
from mmcanon.files import write_bytes
from mmcanon.geometry import Pose

from ._task import Fit, Task, Trainer

_BATCH = 16  # photos, each at four turns
_RATE = 2e-3
_KEPT_TOKENS = 40  # of a view, drawn anew at each step
_DROPPED_CHANNELS = 0.2
_SMOOTHING = 0.05
_CONCENTRATION = 20.0  # about 13 degrees, since few photos are exactly level
_LEAVE_ALONE = 5.0  # chosen by three-fold cross-validation on the ready-made head's photos
_SIZE = 320  # of the square that views are cut from

# Crops are stretched either way, so that a squashed frame says nothing about the way up.
_VARY = v2.Compose(
    [
        v2.Normalize(BLACK.tolist(), [1 / std for std in IMAGENET_STD]),
        v2.RandomResizedCrop(224, scale=(0.5, 1), ratio=(2 / 3, 3 / 2)),
        v2.RandomHorizontalFlip(),
        v2.ColorJitter(0.3, 0.3, 0.3),
        v2.RandomGrayscale(0.1),
        normalise_for_scorer,
    ]
)


class _Views(NamedTuple):
    """One view of each photo at four quarter turns: (photos, 4, tokens, channels) features, and (photos, 4) angles."""

    tokens: Tensor
    angles: Tensor


def fit_from_scenes(scorer: SceneScorer, task: Task, views: int = 6) -> Fit:
    require_positive(views=views)
    digest = hashlib.sha256(repr((scorer.arguments(), task.seed)).encode())
    for row in range(len(task.images) if task.cache else 0):
        digest.update(task.square(row, _SIZE).numpy(force=True).tobytes())
    banks = []
    for number in range(views):
        banks.append(_views(scorer, task, number, f"{digest.hexdigest()}-{number}.safetensors"))
        task.progress((number + 1) / (views + 1))
    torch.default_generator.manual_seed(task.seed)
    sample = torch.cat([bank.tokens[:100] for bank in banks]).flatten(0, 2).float()
    scorer.head.mean.copy_(sample.mean(dim=0))
    scorer.head.spread.copy_(sample.std(dim=0).clamp(min=1e-3))
    steps = (task.epochs or 10) * math.ceil(views * len(task.images) / _BATCH)
    with torch.autocast(scorer.device.type, enabled=False):  # a caller's autocast would keep the first step's weights
        trainer = Trainer((scorer.head.parameters(), _RATE), warm_up=0.15)
        trainer.train((_loss(scorer, banks) for _ in range(steps)), steps)
    canonicalizer = Canonicalizer(scorer, fill=BLACK, turns=4, leave_alone=_LEAVE_ALONE).to(scorer.device).eval()
    verdict = Verdict(None, "the scorer has learnt from every photo")
    return Fit(canonicalizer, "photo", verdict, torch.arange(len(task.images)))


def _views(scorer: SceneScorer, task: Task, number: int, name: str) -> _Views:
    """Square and round views take turns, and the first two show the photos as they are."""
    if task.cache and (task.cache / name).exists():
        return _Views(**load_file(task.cache / name))
    torch.default_generator.manual_seed(task.seed * 1000 + number)
    is_round = number % 2 == 1
    starts = torch.rand(len(task.images)) * math.tau * is_round
    mask = scorer._disc if is_round else torch.ones_like(scorer._disc)
    tokens = []
    for row, start in enumerate(starts):
        square = task.square(row, _SIZE).to(scorer.device)
        view = round_view(Pose(start).warp_batch(_VARY(square) if number > 1 else square), mask)
        tokens.append(scorer.tokens(torch.cat([view.rot90(turn, (2, 3)) for turn in range(4)])).bfloat16().cpu())
    views = _Views(torch.stack(tokens), starts[:, None] + torch.arange(4) * math.tau / 4)
    if task.cache:
        write_bytes(task.cache / name, save(views._asdict()))
    return views


def _loss(scorer: SceneScorer, banks: list[_Views]) -> Tensor:
    head, numbers = scorer.head, torch.randint(len(banks), (_BATCH,))
    picks = [(banks[number], torch.randint(len(banks[0].tokens), ())) for number in numbers]
    kept = torch.randperm(len(scorer._grid))[:_KEPT_TOKENS]
    tokens = torch.stack([bank.tokens[row][:, kept] for bank, row in picks]).to(head.mean)
    angles = torch.stack([bank.angles[row] for bank, row in picks])
    channels = torch.nn.functional.dropout(torch.ones(_BATCH, 1, 1, len(head.mean)), _DROPPED_CHANNELS).to(tokens)
    answers = head(head.mean + (tokens - head.mean) * channels, scorer._grid[kept]).cpu()
    any_angle, quarters = (_cross_entropy(answers, angles, bins) for bins in (scorer.bins, 4))
    return torch.where(numbers[:, None] % 2 == 1, any_angle, quarters).mean()


def _cross_entropy(coefficients: Tensor, angles: Tensor, bins: int) -> Tensor:
    offsets = torch.arange(bins) * math.tau / bins - angles[..., None]
    target = (1 - _SMOOTHING) * (_CONCENTRATION * offsets.cos()).softmax(dim=-1) + _SMOOTHING / bins
    return -(target * as_logits(coefficients, bins).log_softmax(dim=-1)).sum(dim=-1)
