"""What pip would install beside another build of an MM package. It needs the network, so `make test-onedl` runs it."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ([], {"mmcv-lite", "mmengine", "mmpretrain"}),
        (["mmcv"], {"mmengine", "mmpretrain"}),
        (["onedl_mmengine", "onedl_mmpretrain"], set()),
    ],
)
def test_no_requirement_writes_over_an_installed_package(installed, expected, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.py", "mmcanon/__init__.py", "configs/_base_/reid.py"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, source / name)
    venv.create(environment, symlinks=True)
    for name in installed:
        record = Path(sysconfig.get_path("purelib", vars={"base": environment}), f"{name}-2.1.dist-info")
        record.mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.1\n")
    pip = [sys.executable, "-m", "pip", "--python", environment, "install", "--quiet", "--dry-run", "--no-deps"]
    report = json.loads(subprocess.run([*pip, "--report", "-", source], capture_output=True, check=True).stdout)
    names = {re.match(r"[\w-]+", line)[0] for line in report["install"][0]["metadata"]["requires_dist"]}
    assert names & {"mmcv-lite", "mmengine", "mmpretrain", "torch"} == {*expected, "torch"}
