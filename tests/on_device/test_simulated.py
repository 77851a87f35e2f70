from pathlib import Path

import pytest
from torch.utils import backend_registration

from tests.support import ROOT, python


@pytest.mark.skipif(
    not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="a device that is written in Python needs torch 2.10",
)
def test_the_main_paths_run_on_a_second_device(tmp_path):
    paths = Path(__file__).with_name("simulated_paths.py")
    python("-m", "pytest", paths, "-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", cwd=ROOT)
