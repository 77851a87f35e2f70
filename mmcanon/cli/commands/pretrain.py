"""Pretrain a backbone on a folder of images with SimCLR or DINO and Möbius views. No labels are needed."""

import argparse
import dataclasses
from pathlib import Path

from mmcanon.cli.options.lightning import Keywords, add_mobius_options, add_run_options, given, run_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", choices=["simclr", "dino"], required=True)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="images at any depth, or its train/")
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="for the checkpoint (default: work_dirs/<method>)")
    parser.add_argument("--stop-after", type=int, metavar="N", help="pause after N more epochs, to --resume later")
    parser.add_argument(
        "--preset", choices=["small"], help="defaults that are sized for a CPU, in place of the paper's"
    )
    parser.add_argument("--init", metavar="WEIGHTS", help="start from a timm model, a model's folder or an earlier run")

    add = parser.add_argument_group(
        "model and schedule", "Where two defaults stand, the second is DINO's."
    ).add_argument
    add("--backbone", metavar="NAME", help="a timm model (resnet50, vit_small_patch16_224)")
    add("--backbone-options", nargs="+", action=Keywords, metavar="KEY=VALUE", help="timm's, such as depth=4")
    add("--size", type=int, metavar="PIXELS", help="of a view; DINO's local views are 3/7 of it (224)")
    add("--view-options", nargs="+", action=Keywords, metavar="KEY=VALUE", help="Lightly's, such as cj_strength=0.5")
    add("--epochs", type=int, metavar="N", help="(100)")
    add("--batch-size", type=int, metavar="N", help="images a step, over all processes (512)")
    add("--lr", type=float, help="the peak rate for 256 images, scaled with the batch (0.3, 0.0005)")
    add("--weight-decay", type=float, metavar="W", help="DINO's grows tenfold (1e-6, 0.04)")
    add("--temperature", type=float, metavar="T", help="NT-Xent's, or the teacher's after warm-up (0.1, 0.04)")
    add("--student-temperature", type=float, metavar="T", help="DINO's (0.1)")
    add("--sinkhorn", action=argparse.BooleanOptionalAction, help="balance DINO's targets in place of centring (off)")
    add("--teacher-momentum", type=float, metavar="M", help="DINO's, which grows to 1 (0.996)")
    add("--hidden-dim", type=int, metavar="N", help="the width of the projection head (2048)")
    add("--output-dim", type=int, metavar="N", help="its outputs (128, 65536)")
    add("--head-batch-norm", action=argparse.BooleanOptionalAction, help="in the head (on, off)")
    add("--seed", type=int, help="(0)")
    add_mobius_options(parser, "By default P is 0.8 for SimCLR and 0.4 for DINO, C is 0.2 0.3, D is 1, on black.")
    add_run_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from mmcanon.memory import keep_freed_memory
    from mmcanon.ssl import Pretraining
    from mmcanon.ssl.training import pretrain

    place = run_from(arguments, arguments.work_dir or Path("work_dirs", arguments.method))
    keep_freed_memory(place.device.type)
    settings = given(arguments, (field.name for field in dataclasses.fields(Pretraining)))
    if pretrain(data=arguments.data, run=place, **settings).is_global_zero:
        print(f"The checkpoint is {place.checkpoint}")
