"""Test a trained model on its test set. The flags are MMPretrain's, plus --data-root and --device."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from mmcanon.cli.options.config import (
    add_config_options,
    add_launch_options,
    add_run_arguments,
    apply_launch_options,
    run_from,
)
from mmcanon.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument(
        "--out", type=Path, metavar="FILE", help="save predictions (.pkl) or metrics (.json, .yaml or .pkl)"
    )
    parser.add_argument("--out-item", choices=["metrics", "pred"], help="what --out saves (default: pred)")
    parser.add_argument("--tta", action="store_true", help="use test-time augmentation; by default, mirroring")
    parser.add_argument("--show", action="store_true", help="show predictions in a window")
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="save pictures of predictions here")
    parser.add_argument("--interval", type=int, default=1, help="show every this many samples")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds to show each window")
    add_config_options(parser)
    add_launch_options(parser)


def run(arguments: argparse.Namespace) -> None:
    saves_metrics = arguments.out_item == "metrics"
    suffixes = (".pkl", ".pickle", *((".json", ".yaml", ".yml") if saves_metrics else ()))
    if arguments.out_item and not arguments.out:
        raise InputError("--out-item needs --out")
    if arguments.out and arguments.out.suffix not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)} for --out-item {arguments.out_item or 'pred'}")
    if arguments.tta and (arguments.show or arguments.show_dir):
        raise InputError("MMPretrain cannot draw predictions that average several views: leave out --tta to see them")

    from mmcanon.files import (
        SHOWN_MARK,
        atomic_path,
        keeping_earlier,
        make_room,
        require_own,
        shown_pictures,
        write_text,
    )

    out, show_dir = arguments.out, arguments.show_dir
    require_own("test result", *filter(None, [out]))
    shown = shown_pictures(show_dir) if show_dir else []
    require_own("picture of a test", *shown, option="--show-dir")

    import mmengine
    from mmengine.evaluator import DumpResults

    from mmcanon.mm.config import use_trained_classes
    from mmcanon.mm.engine import build_runner, on_device, use_test_time_augmentation
    from mmcanon.mm.inference import read_checkpoint

    config, checkpoint = run_from(arguments, with_test_set=True)
    if not config.get("test_dataloader"):
        raise InputError(f"{arguments.config} has no test_dataloader: give a config that has one")
    config.load_from, config.resume = checkpoint, False
    apply_launch_options(arguments, config)
    use_trained_classes(config, read_checkpoint(checkpoint))
    if arguments.amp:
        config.test_cfg.fp16 = True
    if arguments.show or arguments.show_dir:
        showing = {"show": arguments.show, "out_dir": show_dir and str(show_dir), "interval": arguments.interval}
        hook = {"type": "VisualizationHook", "enable": True, "wait_time": arguments.wait_time, **showing}
        config.merge_from_dict({"default_hooks.visualization": hook})
    if arguments.tta:
        use_test_time_augmentation(config)
    with on_device(arguments.device, arguments.launcher), ExitStack() as writing:
        runner = build_runner(config, not arguments.no_pin_memory, persistent_workers=False)
        if show_dir and runner.rank == 0:
            make_room(show_dir, "picture of a test", *shown)
            write_text(show_dir / SHOWN_MARK, "")
        if out and runner.rank == 0:
            writing.enter_context(keeping_earlier(out))
            out = writing.enter_context(atomic_path(out))
        if out and not saves_metrics:
            runner.test_evaluator.metrics.append(DumpResults(str(out)))
        metrics = runner.test()
        if saves_metrics and runner.rank == 0:
            mmengine.dump(metrics, out)
