"""SimCLR with Möbius views in plain PyTorch. Only the transform's name differs from a stock Lightly script.

python examples/simclr_mobius.py path/to/images
"""

import argparse

import torch
import torchvision
from lightly.data import LightlyDataset
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead

from mmcanon.ssl import MobiusSimCLRTransform

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--size", type=int, default=64)
arguments = parser.parse_args()

backbone = torchvision.models.resnet18()
backbone.fc = torch.nn.Identity()
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Sequential(backbone, SimCLRProjectionHead(512, 512, 128)).to(device)

transform = MobiusSimCLRTransform(input_size=arguments.size, gaussian_blur=0.0, mobius_prob=0.8)
dataset = LightlyDataset(arguments.folder, transform=transform)
loader = torch.utils.data.DataLoader(dataset, batch_size=min(64, len(dataset)), shuffle=True, drop_last=True)

criterion = NTXentLoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.06)

for epoch in range(1, arguments.epochs + 1):
    total = 0.0
    for (first, second), _, _ in loader:
        loss = criterion(model(first.to(device)), model(second.to(device)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"epoch {epoch}: loss {total / len(loader):.4f}")
