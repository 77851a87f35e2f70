"""Which way is up in a photo of anything, or on a page."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmcanon.backbones import DEFAULT_BACKBONE
from mmcanon.geometry import Pose

from ._base import Reading, is_traced, require_positive, round_view
from ._details import ZOOM, PrintReader, close_up, grey_page, ink, line_strengths
from ._feature_heads import FREQUENCIES, as_logits, phase_shift
from ._on_backbone import BackboneScorer

_HIDDEN = 256
_SURE = 0.9  # of a quarter turn, after which a second look seldom changes the answer
# These two were chosen on held-out photos, and on pages of another make than the drawn ones.
_LINE_WEIGHT = 0.5
_PRINT_WEIGHT = 1.5


class SceneHead(nn.Module):
    """From (n, tokens, channels) tokens to the logits' Fourier coefficients, (n, frequencies, 2).

    It also gives the (n,) log odds that each view shows a page, which are 0 unless it `reads_pages`.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int, reads_pages: bool) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.content = nn.Linear(channels, _HIDDEN)
        self.place = nn.Linear(2, _HIDDEN, bias=False)
        self.attention = nn.Linear(_HIDDEN, 1)
        self.waves = nn.Linear(_HIDDEN, 2 * FREQUENCIES)
        self.page = nn.Linear(_HIDDEN, 1) if reads_pages else None

    def forward(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        hidden = F.gelu(self.content((tokens - self.mean) / self.spread) + self.place(positions))
        pooled = (self.attention(hidden).softmax(dim=-2) * hidden).sum(dim=-2)
        page_logits = torch.zeros_like(pooled) if self.page is None else self.page(pooled)
        return self.waves(pooled).float().unflatten(-1, (FREQUENCIES, 2)), page_logits[..., 0]


class SceneScorer(BackboneScorer):
    """Reads which way is up off the whole scene, with a small head on the first `blocks` of a frozen transformer.

    It looks at the disc four times to find any angle, and at the middle square twice to find a quarter turn. Each look
    is at another turn. The ready-made `'everyday'` canonicalizer is one of these.

    Args:
        backbone: A timm transformer's name, or a folder that holds the `config.json` and `model.safetensors` of one.
        input_size: The side of the view that the backbone sees.
        blocks: How many of its blocks run.
        pretrained: Fetch the backbone's weights now. Otherwise they must come from a checkpoint.
        reads_pages: Tell pages from photos, and read a close-up of a page's print with a tiny network. To make up for
            that, a picture whose quarter turn is clear at once gets no second look.
        reads_lines: Score every degree instead of every fifth, and favour the angles at which straight lines are level
            or plumb.
    """

    fitted_on = "scenes"
    is_fitted = reads_corners = True

    def __init__(
        self,
        backbone: str | Path = DEFAULT_BACKBONE,
        input_size: int = 154,
        blocks: int = 10,
        pretrained: bool = True,
        *,
        reads_pages: bool = False,
        reads_lines: bool = False,
    ) -> None:
        require_positive(blocks=blocks)
        super().__init__(backbone, input_size, 360 if reads_lines else 72, pretrained, blocks)
        self.reads_pages = self.reads_whole_picture = reads_pages
        self.reads_lines = reads_lines
        self.head = SceneHead(self._channels, reads_pages)
        self.reader = PrintReader() if reads_pages else None

    def read(self, images: Tensor) -> Reading:
        coefficients, is_page = self._look(self.round_view(images), range(4))
        logits = as_logits(coefficients, self.bins)
        if self.reads_lines:
            squares = round_view(images, torch.ones_like(self._disc))
            logits = logits + _LINE_WEIGHT * line_strengths(squares).repeat(1, 4)
        return Reading(self._with_print(logits, images, is_page))

    def read_quarter_turns(self, images: Tensor) -> Reading:
        views = round_view(images, torch.ones_like(self._disc))
        if not self.reads_pages:
            return Reading(as_logits(self._look(views, (0, 1))[0], 4))
        first, is_page = self._look(views, (0,))
        is_unsure = as_logits(first, 4).softmax(dim=1).amax(dim=1) < _SURE
        second = _where(is_unsure, lambda rows: self._look(views[rows], (1,))[0], first)
        return Reading(self._with_print(as_logits((first + second) / 2, 4), images, is_page))

    @torch.no_grad()
    def tokens(self, views: Tensor) -> Tensor:
        return self._all_tokens(views).float()

    def _look(self, views: Tensor, quarters: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The mean coefficients over these turns of the views, each turned back, and which views show a page."""
        tokens = self.tokens(torch.cat([views.rot90(turn, (2, 3)) for turn in quarters]))
        with torch.autocast(views.device.type, enabled=False):
            coefficients, page_logits = (
                each.unflatten(0, (len(quarters), -1)) for each in self.head(tokens, self._grid)
            )
            back = coefficients.new_tensor(quarters)[:, None] * -math.tau / 4
            return phase_shift(coefficients, back).mean(dim=0), page_logits.mean(dim=0) > 0

    def _with_print(self, logits: Tensor, images: Tensor, is_page: Tensor) -> Tensor:
        """A page is turned back by its best angle so far, and its letters vote between that and the opposite one."""
        if (reader := self.reader) is None:
            return logits
        angles = torch.arange(logits.shape[1], device=logits.device) * math.tau / logits.shape[1]
        best = angles[logits.argmax(dim=1)]

        def votes(rows: Tensor | slice) -> Tensor:
            view = close_up(grey_page(images[rows], ZOOM * self.input_size), 2 * self.input_size)
            level = Pose(-best[rows]).warp_batch(ink(view)).to(self._disc)
            odds = reader(level) + reader(F.avg_pool2d(level, 2))  # for small print and for large
            return _PRINT_WEIGHT * odds[:, None] * (angles - best[rows, None]).cos()

        return logits + _where(is_page, votes, torch.zeros_like(logits))


def _where(rows: Tensor, compute: Callable[[Tensor | slice], Tensor], otherwise: Tensor) -> Tensor:
    """`compute(rows)` in these rows. Only a graph, which cannot split a batch by its content, computes the others."""
    if is_traced():
        return compute(slice(None)).where(rows.reshape(-1, *[1] * (otherwise.ndim - 1)), otherwise)
    if not rows.any():
        return otherwise
    return otherwise.index_put((rows,), compute(rows).to(otherwise))
