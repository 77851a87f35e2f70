"""Lightly's plain DINO at the budget of a finished `mmcanon pretrain` run, probed as `mmcanon probe` does.

python benchmarks/dino_control.py work_dirs/dino DATA

Only the budget is copied: the backbone, the size of the head, the views, the batch and the epochs. The loss, its
temperatures, the teacher's momentum and the optimiser are Lightly's defaults, and no Möbius view is drawn.
"""

import argparse
from pathlib import Path

import timm
import torch
from lightly.data import LightlyDataset
from lightly.loss import DINOLoss
from lightly.models.modules import DINOProjectionHead
from lightly.models.utils import update_momentum
from lightly.transforms import DINOTransform
from lightly.utils.scheduler import cosine_schedule
from torch import nn
from torch.utils.data import DataLoader

from mmcanon.evaluation import PerspectiveRecipe
from mmcanon.memory import keep_freed_memory
from mmcanon.ssl import Pretraining, read_pretrained, timm_options
from mmcanon.ssl.training import Probe, Run


def network(budget: Pretraining) -> nn.Sequential:
    backbone = timm.create_model(budget.backbone, num_classes=0, **timm_options(budget))
    return nn.Sequential(backbone, DINOProjectionHead(backbone.num_features, **budget.head, freeze_last_layer=1))


def trained_teacher(budget: Pretraining, folder: Path, workers: int) -> nn.Module:
    torch.manual_seed(budget.seed)
    student, teacher = network(budget), network(budget).requires_grad_(False)
    teacher.load_state_dict(student.state_dict())
    images = LightlyDataset(str(folder), DINOTransform(budget.size, **budget.view_options))
    loader = DataLoader(images, budget.batch_size, shuffle=True, drop_last=True, num_workers=workers)
    criterion, optimizer = DINOLoss(budget.output_dim), torch.optim.Adam(student.parameters())
    for epoch in range(budget.epochs):
        total = 0.0
        for views, *_ in loader:
            update_momentum(student, teacher, cosine_schedule(epoch, budget.epochs, 0.996, 1))
            loss = criterion([teacher(view) for view in views[:2]], [student(view) for view in views], epoch=epoch)
            optimizer.zero_grad()
            loss.backward()
            student[1].cancel_last_layer_gradients(epoch)
            optimizer.step()
            total += loss.item()
        print(f"Epoch {epoch + 1}/{budget.epochs}: loss {total / len(loader):.4f}", flush=True)
    return teacher[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path, help="with train/ and val/")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    keep_freed_memory("cpu")
    budget = read_pretrained(arguments.run)[1]
    backbone = trained_teacher(budget, arguments.data / "train", arguments.workers)
    place = Run(folder=arguments.run, accelerator="cpu", workers=arguments.workers)
    result = Probe(backbone, budget, arguments.data, PerspectiveRecipe(), place).knn()
    print({name: figures["top1"] for name, figures in result.conditions.items()})
    print(f"kNN top-1: {result.clean:.1f} clean, {result.mean:.1f} distorted")
