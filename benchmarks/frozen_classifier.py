"""What `Canonicalized` wins back for a pretrained ImageNet classifier, and what it costs.

The data folder holds upright photos, and `labels.csv` with the columns `path` and `label`. A model whose name does not
start with `timm/` needs `transformers`.
"""

import argparse
import time
from pathlib import Path

import timm
import torch
from _remembering import remembered
from _side_by_side import print_ratios
from PIL import Image
from torch import Tensor, nn

from mmcanon.canon import Canonicalized
from mmcanon.files import read_csv, read_image
from mmcanon.geometry import Pose


class Classifier(nn.Module):
    """With the preprocessing that its makers give it."""

    def __init__(self, name: str, cache: Path) -> None:
        super().__init__()
        self.cache = cache
        if name.startswith("timm/"):
            self.network = timm.create_model(name.removeprefix("timm/"), pretrained=True)
            settings = timm.data.resolve_model_data_config(self.network)
            self.prepare, self.mean, self.std = (
                timm.data.create_transform(**settings),
                settings["mean"],
                settings["std"],
            )
        else:
            from transformers import AutoImageProcessor, AutoModelForImageClassification

            self.network = AutoModelForImageClassification.from_pretrained(name)
            steps = AutoImageProcessor.from_pretrained(name)
            self.prepare = lambda photo: steps(photo, return_tensors="pt").pixel_values[0]
            self.mean, self.std = steps.image_mean, steps.image_std

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([remembered(self.cache, image[None], self._logits)["logits"] for image in images])

    def _logits(self, image: Tensor) -> dict[str, Tensor]:
        output = self.network(image)
        return {"logits": getattr(output, "logits", output)}


def report(name: str, model, views: list[Tensor], labels: Tensor, alone: tuple[float, float] | None = None):
    """The first of the views is upright. Returns top-1 on that, and its mean on the others."""
    answers = [torch.cat([model(batch).argmax(dim=1) for batch in images.split(10)]) for images in views]
    upright, *others = (100 * (found == labels).float().mean().item() for found in answers)
    turned = sum(others) / len(others)
    won = "" if alone is None else f"  {(turned - alone[1]) / (alone[0] - alone[1]):.0%} of the loss won back"
    print(f"  {name:<34}upright {upright:.1f}  turned {turned:.1f}{won}", flush=True)
    return upright, turned


def print_cost(model: Classifier, photos: Tensor) -> None:
    """On real photos, since a clear one takes fewer looks."""
    robust = {turns: Canonicalized(model.network, turns=turns, mean=model.mean, std=model.std) for turns in (4, None)}
    for count in (1, 16):
        batches = photos[:: max(len(photos) // 16, 1)][:16].split(count)
        contenders = {"the model": model.network, "quarter turns": robust[4], "any angle": robust[None]}
        calls = {name: lambda run=run, batches=batches: list(map(run, batches)) for name, run in contenders.items()}
        print_ratios(f"{sum(map(len, batches))} photos in batches of {count}", calls, 1, time.process_time)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="timm/resnet50.a1_in1k")
    parser.add_argument("--parts", nargs="+", default=["quarter", "vote", "any", "cost"])
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--cache", type=Path, default=Path("work_dirs/frozen"), help="for the model's answers")
    arguments = parser.parse_args()
    cache = arguments.cache / f"{arguments.model}{'-bfloat16' * arguments.bfloat16}"
    model, rows = Classifier(arguments.model, cache).eval(), read_csv(arguments.data / "labels.csv", ["path", "label"])
    labels = torch.tensor([int(row.number("label")) for row in rows])
    photos = torch.stack(
        [model.prepare(Image.fromarray(read_image(arguments.data / row.text("path")))) for row in rows]
    )

    def robust(**options):
        return Canonicalized(model, mean=model.mean, std=model.std, **options)

    def averaged(images):
        return sum(model(images.rot90(turn, (2, 3))).softmax(dim=1) for turn in range(4))

    with torch.autocast("cpu", torch.bfloat16, arguments.bfloat16):
        if {"quarter", "vote"} & set(arguments.parts):
            print(f"{arguments.model} on {len(photos)} photos, at quarter turns")
            views = [photos.rot90(turn, (2, 3)) for turn in range(4)]
            alone = report("alone", model, views, labels)
            report("averaged over four turns", averaged, views, labels, alone)
        if "quarter" in arguments.parts:
            report("Canonicalized", robust(), views, labels, alone)
        if "vote" in arguments.parts:
            report("with model_vote=2", robust(model_vote=2), views, labels, alone)
        if "any" in arguments.parts:
            print("At one random angle a photo, with black corners")
            turns = Pose.from_degrees(360 * torch.rand(len(photos), generator=torch.Generator().manual_seed(0)))
            views = [photos, turns.warp_batch(photos, -torch.tensor(model.mean) / torch.tensor(model.std))]
            report("with turns=None", robust(turns=None), views, labels, report("alone", model, views, labels))
        if "cost" in arguments.parts:
            print_cost(model, photos)


if __name__ == "__main__":
    main()
