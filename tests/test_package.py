import doctest
import importlib

import pytest

from tests.support import ROOT, python

WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(ROOT.glob("mmcanon/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def test_importing_the_package_and_its_command_line_loads_no_framework():
    script = "import sys, mmcanon.cli; mmcanon.cli._parser(); print({'torch', 'mmengine', 'numpy'} & set(sys.modules))"
    assert python("-c", script).stdout.strip() == "set()"


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted == (ROOT / f"{module.replace('.', '/')}.py").read_text(encoding="utf-8").count(">>> ")
    assert not failed
