"""Training an angle head on kept features."""

import math

import torch
from torch import Tensor

from mmcanon.canon._posterior import Posterior, Prior
from mmcanon.canon.scorers import AngleHead, FeatureScorer, as_logits, turned
from mmcanon.geometry import Pose

from ._bank import COPIES, FeatureBank

_BATCH = 64
_RATE = 4e-3
_PRIOR = Prior(concentration=30, outlier_share=0.05)
_KEPT_TOKENS = 0.75


class HeadTraining:
    """A new head, which can be trained further as the photos' angles are revised."""

    def __init__(self, scorer: FeatureScorer, bank: FeatureBank, reads_scene: bool) -> None:
        self._scorer, self._bank, self._device = scorer, bank, scorer.positions.device
        self.head = AngleHead(len(scorer.token_mean)).to(self._device)
        self.head.reads_scene.fill_(reads_scene)
        self._optimizer = torch.optim.AdamW(self.head.parameters(), _RATE, weight_decay=0.05)

    @torch.enable_grad()
    def learn(self, photos: Tensor, angles: Tensor, steps: int) -> None:
        """From these photos of the bank. `angles` says how every photo in the bank is turned."""
        positions = self._scorer.positions
        for step in range(steps if len(photos) else 0):
            share = min((step + 1) / 20, (1 + math.cos(math.pi * step / steps)) / 2)
            self._optimizer.param_groups[0]["lr"] = share * _RATE
            rows, copies = photos[torch.randint(len(photos), (_BATCH,))], torch.randint(COPIES, (_BATCH,))
            # With some tokens left out, no single one can carry a photo's answer.
            kept = torch.rand(_BATCH, len(positions)).argsort(dim=1)[:, : math.ceil(_KEPT_TOKENS * len(positions))]
            tokens = self._scorer.standardised(self._bank.tokens[rows[:, None], copies[:, None], kept].to(self._device))
            logits = as_logits(self.head(tokens, positions[kept]), self._scorer.bins)
            origin = Pose(-(angles[rows] + self._bank.turns[rows, copies])).to(self._device)
            self._optimizer.zero_grad()
            _PRIOR.loss(Posterior(logits, origin=origin)).mean().backward()
            self._optimizer.step()

    @torch.no_grad()
    def waves(self, photos: Tensor) -> Tensor:
        """The head's answer for each photo, on the CPU: the mean over its copies, turned back."""
        parts = []
        for rows in self._bank.batches(photos):
            tokens = self._scorer.standardised(self._bank.tokens[rows].to(self._device))
            parts.append(turned(self.head(tokens, self._scorer.positions).cpu(), -self._bank.turns[rows]).mean(dim=1))
        return torch.cat(parts)
