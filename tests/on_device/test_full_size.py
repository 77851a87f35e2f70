"""The paper's recipe with its whole Swin-B and scorer, which takes minutes on a CPU."""

import pytest
import torch

from tests.mm.test_canon_configs import train_and_resume_the_papers_recipe


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_papers_recipe_trains_and_resumes_at_full_size(tmp_path):
    checkpoint = train_and_resume_the_papers_recipe("canon/swin_b_nabirds_boot", tmp_path)
    assert sum(map(torch.numel, checkpoint["state_dict"].values())) > 94e6
