"""Fitting a `FeatureScorer` before the first epoch, and filling the pose table with what it finds."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.dist import broadcast, is_main_process
from mmengine.runner import Runner
from torch import Tensor

from mmcanon.canon import Fit, fit_scorer, with_anchors
from mmcanon.geometry import Pose, frechet_spread, scale_spread, shift_spread

from ._access import bare_model
from ._scoring import score_all
from ._training_set import TrainingSet
from ._verdict_hook import record_verdict


def fit_and_align(runner: Runner, samples: TrainingSet, known_rows: Tensor, known: Pose, upright: str) -> Pose:
    """Returns the poses that the table, which must be new, now holds."""
    model: Any = bare_model(runner)
    scorer = model.canonicalizer.scorer
    if model.canonicalizer.pretrained is None:
        if is_main_process():
            runner.logger.info(f"Fitting the scorer on the features of {scorer.backbone_name}")
            anchors = dict(zip(known_rows.tolist(), known.degrees.tolist(), strict=True))
            _log(runner, fit_scorer(scorer, _Inputs(samples, model), upright, anchors, seed=runner.seed))
        for weight in scorer.heads().values():
            shared = weight.float()  # NCCL sends no booleans
            broadcast(shared)
            weight.copy_(shared)
    runner.logger.info(f"Finding the poses of {len(samples):,} training images")
    poses = score_all(model, samples, runner.train_dataloader, prior_only=True)[0]
    samples.table.compose(torch.arange(len(samples)), with_anchors(poses, known_rows, known))
    poses = samples.table[:]
    runner.logger.info(
        f"Their angles have variance {frechet_spread(poses).variance:.0f} deg^2, their sizes mean "
        f"{scale_spread(poses).mean:.2f}, and their shifts variance {shift_spread(poses).variance:.4f}"
    )
    return poses


def _log(runner: Runner, fit: Fit) -> None:
    way_up = "the way up that most photos have" if fit.upright == "photo" else "a common pose of the subjects"
    variances = ", ".join(f"{spread.variance:.0f}" for spread in fit.spreads)
    runner.logger.info(f"Fitted on {len(fit.rows):,} images, to {way_up}. Variance by round: {variances} deg^2")
    record_verdict(runner, fit.verdict)


class _Inputs(Sequence[Tensor]):
    """Each training image as the model takes it, loaded when it is asked for."""

    def __init__(self, samples: TrainingSet, model: Any) -> None:
        self._samples, self._model = samples, model

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, row: Any) -> Any:
        batch = {"inputs": self._samples[row]["inputs"][None]}
        return self._model.data_preprocessor(batch, training=False)["inputs"][0]
