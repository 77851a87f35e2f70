"""What canonicalizers cost. On a CPU this is CPU time on one thread, so other work on the machine matters little.

    python benchmarks/scorers.py inference   # against a ResNet-50 forward pass
    python benchmarks/scorers.py training    # against the same networks from escnn

equiadapt joins both if it is installed: pip install --no-deps equiadapt e2cnn kornia kornia_rs
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import torch
from _side_by_side import print_ratios
from torch import Tensor, nn
from torchvision.models import resnet50

from mmcanon.canon import Canonicalizer, EscnnScorer, GroupResNet, PolarScorer, SteerableResNet


def peers() -> dict[str, nn.Module]:
    if not find_spec("equiadapt"):
        return {}
    from _equiadapt import canonicalizers

    return canonicalizers()


def inference(images: Tensor) -> dict[str, Callable[[], object]]:
    models = {"ResNet-50": resnet50(), "Canonicalizer(PolarScorer()), with its warp": Canonicalizer(PolarScorer())}
    models |= {f"{name}, with its warp": peer for name, peer in peers().items()}
    return {name: partial(torch.no_grad()(model.to(images.device).eval()), images) for name, model in models.items()}


def training_step(model: nn.Module, images: Tensor) -> Callable[[], object]:
    """From full-size images to the prior's loss, its gradient and an update."""
    optimizer = torch.optim.AdamW(model.to(images.device).parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss = model.estimate(images).prior_loss.mean() if isinstance(model, Canonicalizer) else model.loss(images)
        loss.backward()
        optimizer.step()

    return step


def training(images: Tensor, order: int | None) -> dict[str, Callable[[], object]]:
    ours = GroupResNet(order) if order else SteerableResNet()
    models = {type(ours).__name__: Canonicalizer(ours), "escnn, same layout": Canonicalizer(EscnnScorer(order))}
    return {name: training_step(model, images) for name, model in (models | (peers() if order else {})).items()}


def gpu_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["inference", "training"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, nargs="+", help="CPU: 1 and 8 for inference, 32 for training. GPU: 128")
    parser.add_argument("--turns", type=int, help="how often each contender is timed")
    options = parser.parse_args()
    on_gpu, trains = options.device == "cuda", options.what == "training"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    if trains and not find_spec("escnn"):
        parser.error("training needs escnn: run make test-escnn, then use .venv-escnn/bin/python")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    turns = options.turns or (3 if trains and not on_gpu else 9)
    compare = partial(print_ratios, turns=turns, clock=gpu_clock if on_gpu else time.process_time)
    for batch in options.batch or ([128] if on_gpu else [32] if trains else [1, 8]):
        images = torch.randn(batch, 3, 224, 224, device=options.device)
        if trains:
            compare(f"A C4 training step on {batch} images", training(images, order=4))
            compare(f"An SO(2) training step on {batch} images", training(images, order=None))
        else:
            compare(f"Inference on {batch} images of 224 px", inference(images), ratio="{:9.2%}")


if __name__ == "__main__":
    main()
