"""Re-aligning the training set as the canonicalizer learns, or once, after fitting its scorer."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from mmengine.dataset import Compose
from mmengine.dist import broadcast, broadcast_object_list, is_main_process, master_only
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from torch import Tensor

from mmcanon.canon import BootstrapRound, Fit, PoseTable, RoundReport, UnclearUprightError, fit_scorer, with_anchors
from mmcanon.canon.fitting import UPRIGHTS, SharedImages
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, frechet_spread, scale_spread, shift_spread
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.mm.inference import as_picture, caption
from mmcanon.mm.models import NECK_USAGE, CanonClassifier
from mmcanon.registry import HOOKS
from mmcanon.reports import save_before_after

from ._access import bare_model
from ._shared_work import KeptWork, SharedWork, forget_kept_work
from ._standard_hooks import add_standard_hooks
from ._training_set import TrainingSet, match_all, plain_steps, read_seeds, score_all
from ._verdict import WORDING, record_fit

_SHEET_SAMPLES = 20
_CONFIRMED_DEGREES = 15


@dataclass(frozen=True)
class _Stage:
    from_epoch: int
    interval: int
    round: BootstrapRound

    def __post_init__(self) -> None:
        for name in ("from_epoch", "interval"):
            value = getattr(self, name)
            if not isinstance(value, int) or value < 1:
                raise InputError(f"BootstrapHook: {name} must be a whole number of epochs, 1 or more, not {value!r}")


@HOOKS.register_module()
class BootstrapHook(Hook):
    """Algorithm 1: every few epochs, turn the training samples with the highest loss upright.

    Corrections add up in `table`, which the training pipeline applies to the original files and each
    checkpoint holds as `pose_table`. The defaults are the paper's.

    A `FeatureScorer` has all its rounds before the first epoch, on features that are computed once. The classifier
    then trains on the aligned images, with no scorer in its loop. Only `pipeline`, `poses` and `upright` apply to it.

    Args:
        interval: A round follows each epoch whose number, counted from 1, is a multiple of this.
        fraction: The share of samples that a round picks.
        rank_by: `'total'` ranks by NLL + lambda * prior. `'prior'` ranks by the part that re-aligning can lower,
            and needs no classifier pass.
        schedule: Changes over time, such as `[dict(from_epoch=10, interval=2, fraction=0.05)]`.
        min_confidence: Samples whose pose is less certain than this are never picked.
        recentre: Keep "upright" where most of the original images point.
        pipeline: The pipeline to score with; by default the validation pipeline.
        max_scale: The largest zoom, in or out, that a sample's corrections may add up to.
        match_first: Before training, turn each sample to match those most like it. Data whose poses are spread
            evenly needs this, since the prior then says nothing.
        poses: A `poses.csv` to start the table from, in place of matching. Images without a row start as they are.
            For a `FeatureScorer`, its angles are anchors.
        upright: For a `FeatureScorer`: `'photo'`, `'subject'` or `'auto'`, as in `fit_scorer`.
        confirm: Only pick samples whose angle the round before found too, to within 15 degrees. A young scorer is
            often sure of a wrong angle, but seldom of the same one twice. The first round then picks nothing.
    """

    def __init__(
        self,
        interval: int = 5,
        fraction: float = 0.01,
        rank_by: str = "total",
        schedule: Sequence[Mapping[str, Any]] = (),
        min_confidence: float = 0.0,
        recentre: bool = False,
        pipeline: Sequence[Any] | None = None,
        max_scale: float = 1.5,
        match_first: bool = False,
        poses: str | Path | None = None,
        upright: str = "auto",
        confirm: bool = False,
    ) -> None:
        if upright not in UPRIGHTS:
            raise InputError(f"BootstrapHook: upright must be 'auto', 'photo' or 'subject', not {upright!r}")
        self._upright = upright
        if rank_by not in ("total", "prior"):
            raise InputError(f"BootstrapHook: rank_by must be 'total' or 'prior', not {rank_by!r}")
        self._rank_by = rank_by
        first_round = BootstrapRound(fraction, min_confidence, recentre, max_scale)
        self._stages = _stages(_Stage(1, interval, first_round), schedule)
        self._pipeline = pipeline
        self._match_first = match_first
        self._poses = poses
        self._samples: TrainingSet | None = None
        self._confirm = confirm
        self._last_found: PoseTable | None = None  # the originals' poses, as the last round saw them
        self._stored_table: dict[str, Any] | None = None
        self._stored_last_found: dict[str, Any] | None = None

    @property
    def table(self) -> PoseTable:
        if self._samples is None:
            raise RuntimeError("The pose table is made when training starts")
        return self._samples.table

    def before_run(self, runner: Runner) -> None:
        add_standard_hooks(runner, self.priority)  # for MMEngine's own runner
        if isinstance(model := bare_model(runner), CanonClassifier):
            model.trains_on_aligned_images = model.canonicalizer.is_fitted_first

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        self._stored_table = checkpoint.get("pose_table")
        self._stored_last_found = checkpoint.get("last_found_poses")

    def before_train(self, runner: Runner) -> None:
        if self._samples is not None:
            return
        leaves = leaf_datasets(runner.train_dataloader.dataset)
        if not isinstance(model := bare_model(runner), CanonClassifier):
            kind = type(model).__name__
            raise InputError(f"BootstrapHook needs a canonicalizer, and {kind} has none. Write: {NECK_USAGE}")
        if not isinstance(runner.train_loop, EpochBasedTrainLoop):
            kind = type(runner.train_loop).__name__
            raise InputError(f"BootstrapHook counts epochs, and {kind} has none. Set train_cfg.by_epoch=True")
        if not leaves:
            raise InputError("BootstrapHook needs a dataset built on MMEngine's BaseDataset")
        steps = plain_steps(runner) if self._pipeline is None else Compose(self._pipeline).transforms
        self._samples = TrainingSet(leaves, steps)
        self._samples[0]  # a pipeline that cannot serve these samples should fail now, not at the first round
        # Weights given by `load_from` start a new run, perhaps on other data.
        if runner.epoch > 0 and self._stored_table is not None:
            self.table.load_state_dict(self._stored_table)
            if self._stored_last_found is not None:
                self._last_found = PoseTable(self.table.keys())
                self._last_found.load_state_dict(self._stored_last_found)
        elif model.canonicalizer.is_fitted_first:
            poses = _fit_and_align(runner, self._samples, *self._seeds(runner, leaves), self._upright)
            rows = torch.randperm(len(poses), generator=torch.Generator().manual_seed(0))
            _save_sheet(runner, self._samples, rows, poses[rows], runner.epoch)
        elif self._poses is not None:
            self.table.compose(*self._seeds(runner, leaves))
        elif runner.epoch == 0 and self._match_first:
            matched = match_all(model, self._samples, runner.train_dataloader)
            self.table.compose(torch.arange(len(matched)), matched)
            runner.logger.info(
                f"Matched by likeness: the poses had variance {frechet_spread(matched).variance:.0f} deg^2"
            )
        if not model.trains_on_aligned_images and not any(map(self._round_after, range(1, runner.max_epochs + 1))):
            runner.logger.warning(
                f"BootstrapHook: no round falls within {runner.max_epochs} epochs. Lower its interval."
            )

    def after_train_epoch(self, runner: Runner) -> None:
        due = self._round_after(runner.epoch + 1)
        model: Any = bare_model(runner)
        if due is None or self._samples is None or model.trains_on_aligned_images:
            return
        with runner.optim_wrapper.optim_context(model):  # in mixed precision, if training is
            scores = score_all(model, self._samples, runner.train_dataloader, SharedWork(), self._rank_by == "prior")
        scorer, (pose, confidence, loss) = model.canonicalizer.scorer, scores
        if self._confirm:
            confidence = confidence.where(self._found_again(self.table[:] @ pose), -1)
        report = due.apply(self.table, pose, confidence, loss, order=None if scorer.continuous else scorer.bins)
        _log_round(runner, report)
        _save_sheet(runner, self._samples, report.rows, report.corrections, runner.epoch + 1)

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        if self._samples is not None:
            checkpoint["pose_table"] = self.table.state_dict()
        if self._last_found is not None:
            checkpoint["last_found_poses"] = self._last_found.state_dict()

    def after_train(self, runner: Runner) -> None:
        forget_kept_work(runner)

    def _found_again(self, found: Pose) -> Tensor:
        before, self._last_found = self._last_found, PoseTable(self.table.keys())
        self._last_found.compose(torch.arange(len(found)), found)
        if before is None:
            return torch.zeros(len(found), dtype=torch.bool)
        return (found @ before[:].inverse()).degrees.abs() <= _CONFIRMED_DEGREES

    def _seeds(self, runner: Runner, leaves: Sequence[Any]) -> tuple[Tensor, Pose]:
        if self._poses is None:
            return torch.zeros(0, dtype=torch.long), Pose([])
        rows, poses, line = read_seeds(self.table, leaves, Path(self._poses).expanduser())
        runner.logger.info(line)
        return rows, poses

    def _round_after(self, epoch: int) -> BootstrapRound | None:
        stage = [stage for stage in self._stages if stage.from_epoch <= epoch][-1]
        return stage.round if epoch % stage.interval == 0 else None


def _stages(first: _Stage, schedule: Sequence[Mapping[str, Any]]) -> list[_Stage]:
    stages = [first]
    for change in schedule:
        known = isinstance(change, Mapping) and change.keys() <= {"from_epoch", "interval", "fraction"}
        if not known or "from_epoch" not in change:
            raise InputError(
                f"BootstrapHook: a schedule entry has from_epoch, and interval or fraction, not {change!r}"
            )
        last = stages[-1]
        changed_round = replace(last.round, fraction=change.get("fraction", last.round.fraction))
        stages.append(_Stage(change["from_epoch"], change.get("interval", last.interval), changed_round))
        if stages[-1].from_epoch < last.from_epoch:
            raise InputError("BootstrapHook: the schedule's entries must be in order of from_epoch")
    return stages


def _log_round(runner: Runner, report: RoundReport) -> None:
    mean, variance = report.spread
    figures = {"mean": mean, "variance": variance, "moved": report.moved, "unchanged": report.unchanged}
    scales, (scale, scale_variance) = "", report.scale_spread
    if scale_variance:
        figures |= {"scale_mean": scale, "scale_variance": scale_variance}
        scales = f", scales mean {scale:.2f} and log variance {scale_variance:.4f}"
    if (shift := report.shift_spread).variance or report.mirrored:
        figures |= {"shift_mean": shift.mean, "shift_variance": shift.variance, "mirrored": report.mirrored}
        scales += f", shifts mean {shift.mean:.3f} and variance {shift.variance:.4f}, {report.mirrored:.0%} mirrored"
    runner.logger.info(
        f"Bootstrap after epoch {runner.epoch + 1}: predicted poses have Fréchet mean {mean:.1f} deg and variance "
        f"{variance:.0f} deg^2{scales}; "
        f"of {len(report.rows)} picks, {report.moved} moved and {report.unchanged} changed nothing"
    )
    runner.visualizer.add_scalars({f"bootstrap/{name}": value for name, value in figures.items()}, runner.epoch + 1)


def _save_sheet(runner: Runner, samples: TrainingSet, rows: Tensor, corrections: Pose, epoch: int) -> None:
    def panel(pick: int) -> tuple[Any, Any, str]:
        row, correction = int(rows[pick]), corrections[pick]
        poses = samples.table[row] @ correction.inverse(), samples.table[row]
        before, after = (as_picture(samples.view(row, pose)["inputs"], bare_model(runner)) for pose in poses)
        return before, after, caption(correction)

    panels = list(SharedWork().map(panel, range(min(len(rows), _SHEET_SAMPLES))))
    if panels and is_main_process():
        before, after, captions = zip(*panels, strict=True)
        save_before_after(Path(runner.work_dir, "bootstrap", f"epoch_{epoch}.png"), before, after, captions)


def _fit_and_align(runner: Runner, samples: TrainingSet, known_rows: Tensor, known: Pose, upright: str) -> Pose:
    """Returns the poses that the table, which must be new, now holds."""
    model: Any = bare_model(runner)
    scorer = model.canonicalizer.scorer
    if model.canonicalizer.pretrained is None:
        anchors, seed = dict(zip(known_rows.tolist(), known.degrees.tolist(), strict=True)), [runner.seed]
        broadcast_object_list(seed)  # a config may give each process its own
        description = f"Fitting the scorer on the features of {scorer.backbone_name}"
        inputs = _Inputs(samples, model, KeptWork(runner, description, known_rows, torch.tensor(seed)))
        # The processes share the features. Each then repeats the short rest, so that none waits for another.
        try:
            _log_fit(runner, fit_scorer(scorer, inputs, upright, anchors, seed=seed[0]))
        except UnclearUprightError as error:
            raise WORDING.unclear(error) from error
        for weight in scorer.heads().values():  # GPUs round differently
            shared = weight.float()  # NCCL sends no booleans
            broadcast(shared)
            weight.copy_(shared)
    work = KeptWork(runner, f"Finding the poses of {len(samples):,} training images")
    poses = score_all(model, samples, runner.train_dataloader, work, prior_only=True)[0]
    samples.table.compose(torch.arange(len(samples)), with_anchors(poses, known_rows, known))
    poses = samples.table[:]
    runner.logger.info(
        f"Their angles have variance {frechet_spread(poses).variance:.0f} deg^2, their sizes mean "
        f"{scale_spread(poses).mean:.2f}, and their shifts variance {shift_spread(poses).variance:.4f}"
    )
    return poses


@master_only
def _log_fit(runner: Runner, fit: Fit) -> None:
    variances = ", ".join(f"{spread.variance:.0f}" for spread in fit.spreads)
    runner.logger.info(f"Fitted on {len(fit.rows):,} images. Variance by round: {variances} deg^2")
    runner.logger.info(WORDING.chosen(fit.upright, fit.reason))
    record_fit(runner, fit)


class _Inputs(SharedImages):
    """Each training image as the model takes it, loaded when it is asked for."""

    def __init__(self, samples: TrainingSet, model: Any, work: SharedWork) -> None:
        self._samples, self._model, self._work = samples, model, work

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, row: Any) -> Any:
        batch = {"inputs": self._samples[row]["inputs"][None]}
        return self._model.data_preprocessor(batch, training=False)["inputs"][0]

    def map(self, function: Callable[[Any], Any], parts: Sequence[Any]) -> Iterator[Any]:
        return self._work.map(function, parts)
