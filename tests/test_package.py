import doctest
import importlib

import pytest

from tests.support import python


def test_importing_the_package_and_its_command_line_loads_no_framework():
    script = "import sys, mmcanon.cli; mmcanon.cli._parser(); print({'torch', 'mmengine', 'numpy'} & set(sys.modules))"
    assert python("-c", script).stdout.strip() == "set()"


@pytest.mark.parametrize("module", ["geometry._pose", "canon._canonicalizer"])
def test_the_examples_in_docstrings_run(module):
    failed, attempted = doctest.testmod(importlib.import_module(f"mmcanon.{module}"))
    assert attempted
    assert not failed
