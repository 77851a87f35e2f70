"""Putting an earlier run aside before a new one writes into its work folder."""

import re
from pathlib import Path

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner, find_latest_checkpoint

from mmcanon.files import EarlierRun, atomic_path, require_own

_BESIDE_CHECKPOINTS = ("last_checkpoint", "verdict.json", "history.json", "report.html", "bootstrap")


def latest_checkpoint(work_dir: str) -> str | None:
    latest = find_latest_checkpoint(work_dir) if Path(work_dir, "last_checkpoint").exists() else None
    return current_path(latest, work_dir)


def current_path(checkpoint: str | None, work_dir: str) -> str | None:
    """MMEngine stores a checkpoint's full path, which is wrong once the work folder is moved or copied."""
    here = Path(work_dir, Path(checkpoint or "").name)
    return str(here) if here.is_file() else checkpoint


def saved_config(runner: Runner) -> Path:
    return Path(runner.work_dir, Path(runner.cfg.filename or f"{runner.timestamp}.py").name)


def save_config(runner: Runner) -> None:
    """Unless the run was started from that very file, which its user may have written."""
    if not _is_given_config(runner):
        with atomic_path(saved_config(runner)) as partial:
            runner.cfg.dump(partial)


def make_room(runner: Runner, resumed_from: Path | None) -> None:
    """`resumed_from` stays where it is, since it belongs to the new run as well."""
    work_dir = Path(runner.work_dir)
    patterns = {work_dir: [r"(best_.+_)?(epoch|iter)_\d+\.pth"]}
    for hook in runner.hooks:
        if isinstance(hook, CheckpointHook):
            folder = Path(hook.out_dir, work_dir.name).absolute() if hook.out_dir else work_dir
            name = r"\d+".join(map(re.escape, re.split(r"\{.*?\}", hook.filename_tmpl)))
            patterns.setdefault(folder, []).append(f"(best_.+_)?{name}")
    for folder, names in patterns.items():
        checkpoints = [path for path in folder.glob("*") if re.fullmatch("|".join(names), path.name)]
        earlier, beside = EarlierRun(folder), [folder / name for name in _BESIDE_CHECKPOINTS]
        require_own("training run", *beside, option="--work-dir")
        if folder == work_dir and saved_config(runner).exists():
            if checkpoints:
                earlier.copy(saved_config(runner))
            elif not _is_given_config(runner):
                require_own("training run", saved_config(runner), option="--work-dir")
        for path in checkpoints:
            is_needed = resumed_from is not None and resumed_from.exists() and path.samefile(resumed_from)
            (earlier.copy if is_needed else earlier.move)(path)
        earlier.move(*beside)
        if earlier.note:
            runner.logger.warning(earlier.note)


def _is_given_config(runner: Runner) -> bool:
    given, saved = Path(runner.cfg.filename or ""), saved_config(runner)
    return given.is_file() and saved.exists() and saved.samefile(given)
