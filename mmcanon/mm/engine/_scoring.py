"""Lines 5 and 6 of Algorithm 1: a pose and a loss for every training sample."""

from typing import Any

import torch
from mmengine.dataset import Compose, default_collate
from mmengine.dist import all_reduce, broadcast, get_dist_info
from mmengine.runner import Runner
from torch import Tensor
from torch.utils.data import DataLoader

from mmcanon.canon import match_poses
from mmcanon.geometry import Pose
from mmcanon.mm.config import leaf_configs
from mmcanon.mm.datasets import leaf_datasets
from mmcanon.mm.models import CanonClassifier
from mmcanon.mm.transforms import CircularMask, SquareResize, Step

from ._training_set import TrainingSet


def plain_steps(runner: Runner) -> list[Step]:
    """A pipeline without augmentation: validation's, else testing's, else a resize to the training size."""
    if runner.val_loop is not None:
        return leaf_datasets(runner.val_dataloader.dataset)[0].pipeline.transforms
    if runner.cfg.get("test_dataloader"):
        return Compose(next(leaf_configs(runner.cfg.test_dataloader["dataset"]))["pipeline"]).transforms
    training = leaf_datasets(runner.train_dataloader.dataset)[0]
    steps = training.pipeline.transforms
    masks = [step for step in steps if isinstance(step, CircularMask)]
    return [SquareResize(min(training[0]["inputs"].shape[-2:])), *masks, steps[-1]]


@torch.no_grad()
def score_all(
    model: CanonClassifier, samples: TrainingSet, like: DataLoader, prior_only: bool
) -> tuple[Pose, Tensor, Tensor]:
    """The pose, confidence and loss of each row, on the CPU and the same in every process.

    Batches are as large, and workers as many, as in the loader `like`.
    """
    rank, world_size = get_dist_info()
    for name, buffer in model.named_buffers():
        if "running_" in name:
            broadcast(buffer)  # DDP lets batch-norm statistics drift apart, and the checkpoint holds rank 0's
    # Whole batches are dealt out, so that a sample's numbers do not depend on how many processes there are.
    size = _batch_size(like)
    batches = [range(start, min(start + size, len(samples))) for start in range(0, len(samples), size)]
    own = [list(rows) for rows in batches[rank::world_size]]
    loader = DataLoader(samples, batch_sampler=own, num_workers=like.num_workers, collate_fn=default_collate)
    scores = torch.zeros(len(samples), 3 + Pose().as_tensor().numel())
    was_training = model.training
    model.eval()
    for rows, batch in zip(own, loader, strict=True):
        scores[rows] = _score_batch(model, batch, prior_only).cpu()
    model.train(was_training)
    all_reduce(scores)
    confidence, loss, visits = scores[:, :3].unbind(dim=1)
    if not (visits == 1).all():
        raise RuntimeError("The processes disagree on the training set: some samples were scored twice or not at all")
    return Pose.from_tensor(scores[:, 3:]), confidence, loss


def match_all(model: CanonClassifier, samples: TrainingSet, like: DataLoader) -> Pose:
    """The pose of each row from likeness alone, the same in every process."""
    loader = DataLoader(samples, _batch_size(like), num_workers=like.num_workers, collate_fn=default_collate)
    angle = match_poses(model.data_preprocessor(batch, training=False)["inputs"] for batch in loader).angle.clone()
    broadcast(angle)
    return Pose(angle)


def _batch_size(loader: DataLoader) -> int:
    return loader.batch_size or getattr(loader.batch_sampler, "batch_size", 32)


def _score_batch(model: CanonClassifier, batch: dict[str, Any], prior_only: bool) -> Tensor:
    data = model.data_preprocessor(batch, training=False)
    if prior_only:
        estimate = model.canonicalizer.estimate(data["inputs"])
        loss = estimate.prior_loss
    else:
        estimate, loss = model.sample_losses(data["inputs"], data["data_samples"])
    visits = torch.ones_like(estimate.confidence)
    return torch.column_stack([estimate.confidence, loss.float(), visits, estimate.pose.as_tensor()])
