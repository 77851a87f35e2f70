import io

import numpy as np
import torch

from mmcanon.align import VIEW_SIZE, Training
from mmcanon.evaluation._specimens import draw_specimen
from mmcanon.geometry import Pose


def test_a_restored_run_ends_as_an_unbroken_one_and_leaves_the_global_generator_alone():
    random, enlarge = np.random.default_rng(0), Pose(0, 1.5).as_warp((64, 64), (VIEW_SIZE, VIEW_SIZE))
    views = np.stack([enlarge.warp_image(draw_specimen(0, turn, random)) for turn in (0, 0, 0, 90)])
    generator, stored = torch.get_rng_state(), io.BytesIO()
    unbroken, restored = Training(views, epochs=2, scale=True), Training(views, epochs=2, scale=True)
    unbroken.run_epoch()
    torch.save(unbroken.state_dict(), stored)
    restored.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    for training in (unbroken, restored):
        training.run_epoch()
    torch.testing.assert_close(
        restored.state_dict()["canonicalizer"], unbroken.canonicalizer.state_dict(), rtol=0, atol=0
    )
    assert restored.spreads == unbroken.spreads
    assert torch.equal(torch.get_rng_state(), generator)
