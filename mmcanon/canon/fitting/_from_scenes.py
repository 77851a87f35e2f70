"""Fitting a `SceneScorer` on turned views of photos and pages that are all upright."""

import hashlib
import math
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms import v2

from mmcanon.backbones import IMAGENET_STD
from mmcanon.canon._canonicalizer import Canonicalizer
from mmcanon.canon._photo import scorer_input
from mmcanon.canon._verdict import Verdict
from mmcanon.canon.scorers import (
    BLACK,
    STEPS,
    ZOOM,
    PrintReader,
    SceneScorer,
    as_logits,
    grey_page,
    ink,
    normalise_for_scorer,
    print_density,
    require_positive,
    round_view,
)
from mmcanon.errors import InputError
from mmcanon.files import read_image, write_bytes
from mmcanon.geometry import Pose

from ._task import Fit, Task, Trainer

_EPOCHS = 10
_PICTURES_A_STEP = 16
_VIEWS_A_STEP = 4  # of each picture
_RATE = 2e-3
_KEPT_TOKENS = 40  # of a view, drawn anew at each step
_DROPPED_CHANNELS = 0.2
_SMOOTHING = 0.08
_CONCENTRATION = 200.0  # about 4 degrees, so that the head can be sure of a slant where the picture allows
_PAGE_WEIGHT = 0.3  # of the loss for telling pages from photos
_LEAVE_ALONE = 4.0  # chosen on held-out photos and pages, for the ready-made head

_PATCH = 54  # the side of the bits of print that the reader learns from
_PATCHES_A_PAGE = 384
_PATCHES_A_STEP = 32
_READER_RATE = 1e-2

_AS_PIXELS = v2.Normalize(BLACK.tolist(), [1 / std for std in IMAGENET_STD])
# Crops are stretched either way, so that a squashed frame says nothing about the way up.
_CROP = v2.RandomResizedCrop(224, scale=(0.5, 1), ratio=(2 / 3, 3 / 2))
_MIRROR = v2.RandomHorizontalFlip()
_RECOLOUR = v2.Compose([v2.ColorJitter(0.3, 0.3, 0.3), v2.RandomGrayscale(0.1)])


class _Views(NamedTuple):
    """Of one picture: (views, tokens, channels) features, and (views,) angles. Every second view is round."""

    tokens: Tensor
    angles: Tensor


def fit_from_scenes(scorer: SceneScorer, task: Task, *, views: int = 16, pages: Collection[int] = ()) -> Fit:
    require_positive(views=views)
    rows, pages = range(len(task.images)), set(pages)
    if not all(row in rows for row in pages):
        raise InputError(f"pages must hold indices of the {len(rows)} images")
    if bool(pages) != scorer.reads_pages:
        raise InputError("A SceneScorer with reads_pages=True needs pages to learn from, and no other takes them")
    bank = []
    for row in rows:
        bank.append(_remembered_views(scorer, task, row, views, is_page=row in pages))
        task.progress((row + 1) / (len(rows) + 1))
    torch.default_generator.manual_seed(task.seed)
    sample = torch.cat([each.tokens[:, ::8] for each in bank[:: math.ceil(len(bank) / 150)]]).flatten(0, 1).float()
    scorer.head.mean.copy_(sample.mean(dim=0))
    scorer.head.spread.copy_(sample.std(dim=0).clamp(min=1e-3))
    steps = (task.epochs or _EPOCHS) * math.ceil(views * len(rows) / (_PICTURES_A_STEP * _VIEWS_A_STEP))
    trainer = Trainer((scorer.head.parameters(), _RATE), warm_up=0.15)
    trainer.train((_loss(scorer, bank, pages) for _ in range(steps)), steps)
    if scorer.reader is not None:
        side = ZOOM * scorer.input_size
        patches = torch.cat([_patches(grey_page(_picture(task, row, side), side)) for row in sorted(pages)])
        _fit_reader(scorer.reader, patches.to(scorer.device), task.epochs or _EPOCHS)
    canonicalizer = Canonicalizer(scorer, fill=BLACK, turns=4, leave_alone=_LEAVE_ALONE).to(scorer.device).eval()
    verdict = Verdict(None, "the scorer has learnt from every photo")
    return Fit(canonicalizer, "photo", verdict, torch.arange(len(rows)))


def _remembered_views(scorer: SceneScorer, task: Task, row: int, count: int, is_page: bool) -> _Views:
    picture, seed = _picture(task, row, ZOOM * scorer.input_size), task.seed * len(task.images) + row
    recipe = (scorer.backbone_name, scorer.input_size, len(scorer.backbone.blocks), count, is_page, seed, picture.shape)
    name = hashlib.sha256(repr(recipe).encode() + picture.numpy().tobytes()).hexdigest()
    file = task.cache and task.cache / f"{name}.safetensors"
    if file and file.exists():
        return _Views(**load_file(file))
    torch.default_generator.manual_seed(seed)
    with torch.autocast("cpu", enabled=False):
        images, angles = _turned_views(scorer, picture, count, is_page)
    views = _Views(scorer.tokens(images.to(scorer.device)).bfloat16().cpu(), angles)
    if file:
        write_bytes(file, save(views._asdict()))
    return views


def _picture(task: Task, row: int, side: int) -> Tensor:
    """(1, 3, h, w): all of one image, normalised."""
    image = task.images[row]
    if isinstance(image, str | Path):
        image = read_image(Path(image))
    if not isinstance(image, Tensor):
        return scorer_input(image, side, whole=True)
    if image.ndim != 3 or not image.is_floating_point():
        raise InputError("A scorer is fitted on normalised (3, height, width) float tensors, or on photos")
    return image[None].float().cpu()


def _turned_views(scorer: SceneScorer, picture: Tensor, count: int, is_page: bool) -> tuple[Tensor, Tensor]:
    """Views and their angles. The quarter turns come equally often, and a round view is slanted as well."""
    first, pixels = int(torch.randint(4, ())), _AS_PIXELS(picture).clamp(0, 1)
    views, angles = [], []
    for number in range(math.ceil(count / 2) if is_page else count):  # pages are more alike than photos
        crop = _CROP(pixels) if is_page else _MIRROR(_CROP(pixels))
        is_round, quarters = number % 2 == 1, first + number // 4 + number // 2 % 2 * 2
        slant = (torch.rand(()) - 0.5) * math.tau / 4 * is_round
        crop = normalise_for_scorer(_RECOLOUR(crop))
        mask = scorer._disc.cpu() if is_round else torch.ones(scorer._disc.shape)
        views.append(round_view(Pose(slant).warp_batch(crop), mask).rot90(quarters, (2, 3)))
        angles.append(quarters * math.tau / 4 + slant)
    return torch.cat(views), torch.stack(angles)


def _loss(scorer: SceneScorer, bank: list[_Views], pages: set[int]) -> Tensor:
    head, rows = scorer.head, torch.randint(len(bank), (_PICTURES_A_STEP,)).tolist()
    numbers = torch.stack([torch.randint(len(bank[row].angles), (_VIEWS_A_STEP,)) for row in rows])
    kept = torch.randperm(len(scorer._grid))[:_KEPT_TOKENS]
    picks = list(zip(rows, numbers, strict=True))
    tokens = torch.stack([bank[row].tokens.index_select(1, kept).index_select(0, own) for row, own in picks])
    angles = torch.stack([bank[row].angles[own] for row, own in picks])
    channels = F.dropout(torch.ones(len(rows), 1, 1, len(head.mean)), _DROPPED_CHANNELS).to(head.mean)
    torch.clear_autocast_cache()  # a caller's autocast would keep the first step's weights
    coefficients, page_logits = head(head.mean.lerp(tokens.to(head.mean), channels), scorer._grid[kept])
    any_angle, quarters = (_cross_entropy(coefficients.cpu(), angles, bins) for bins in (120, 4))
    loss = torch.where(numbers % 2 == 1, any_angle, quarters).mean()
    if not pages:
        return loss
    is_page = torch.tensor([float(row in pages) for row in rows])[:, None].expand_as(angles)
    return loss + _PAGE_WEIGHT * F.binary_cross_entropy_with_logits(page_logits.float().cpu(), is_page)


def _cross_entropy(coefficients: Tensor, angles: Tensor, bins: int) -> Tensor:
    offsets = torch.arange(bins) * math.tau / bins - angles[..., None]
    target = (1 - _SMOOTHING) * (_CONCENTRATION * offsets.cos()).softmax(dim=-1) + _SMOOTHING / bins
    return -(target * as_logits(coefficients, bins).log_softmax(dim=-1)).sum(dim=-1)


def _patches(page: Tensor) -> Tensor:
    """Bits of a grey page's print as `ink`, each a little turned and stretched, and most of them shrunk."""
    count, density = _PATCHES_A_PAGE, print_density(page, 64)[0]
    places = torch.multinomial(density.flatten() ** 3 + 1e-12, count, replacement=True)
    cells = torch.stack([places % density.shape[1], places // density.shape[1]], dim=1)
    centres = (cells + torch.rand(count, 2) + (STEPS - 1) / 2) * 64 / STEPS
    sizes = (torch.rand(count, 1, 1) - 0.15 + 0.12 * torch.randn(count, 1, 2)).exp()
    steps = torch.arange(_PATCH) - (_PATCH - 1) / 2
    offsets = torch.cartesian_prod(steps, steps).flip(1) * sizes
    slants = 0.03 * torch.randn(count, 1, 1) * torch.tensor([-1, 1])
    grid = (centres[:, None] + offsets + slants * offsets.flip(2)) * 2 / torch.tensor(page.shape[:1:-1]) - 1
    patches = F.grid_sample(page, grid[None], padding_mode="border", align_corners=False)
    return ink(patches.view(count, 1, _PATCH, _PATCH)).bfloat16()


def _fit_reader(reader: PrintReader, patches: Tensor, epochs: int) -> None:
    """An epoch takes a tenth of the patches, since they overlap."""

    def loss() -> Tensor:
        torch.clear_autocast_cache()
        return F.softplus(-reader(patches[torch.randint(len(patches), (_PATCHES_A_STEP,))].float())).mean()

    steps = epochs * math.ceil(len(patches) / 10 / _PATCHES_A_STEP)
    reader.train().to(memory_format=torch.channels_last)
    Trainer((reader.parameters(), _READER_RATE)).train((loss() for _ in range(steps)), steps)
