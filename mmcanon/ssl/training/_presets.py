"""Named sets of settings, which stand between the papers' values and the user's own."""

from typing import Any

from mmcanon.ssl._settings import layered

_NARROW_RESNET = {
    "backbone": "resnet18",
    "backbone_options": {"layers": (1, 1, 1, 1), "channels": (32, 64, 128, 256), "zero_init_last": False},
}
_SMALL: dict[str, dict[str, Any]] = {
    "simclr": {
        "epochs": 20,
        "batch_size": 64,
        "lr": 6.0,
        "temperature": 0.2,
        "hidden_dim": 256,
        "view_options": {"min_scale": 0.3, "cj_strength": 0.3},
    },
    "dino": {
        "epochs": 30,
        "batch_size": 128,
        "lr": 0.005,
        "sinkhorn": True,
        "temperature": 0.005,
        "teacher_momentum": 0.7,
        "mobius_padding_mode": "edge",
        "hidden_dim": 512,
        "output_dim": 1024,
        "head_batch_norm": True,
        "view_options": {
            "n_local_views": 0,
            "global_crop_scale": (0.2, 1.0),
            "gaussian_blur": (0, 0, 0),
            "solarization_prob": 0,
        },
    },
}
_FROM_RANDOM_WEIGHTS = {"size": 48}
# A pretrained network needs larger views, and has far less to learn.
_FROM_GIVEN_WEIGHTS = {"size": 96, "epochs": 2, "batch_size": 64}


def small_preset(method: str, has_backbone: bool, has_weights: bool) -> dict[str, Any]:
    """Sized for two CPU cores. `has_backbone` says that a model was named, and `has_weights` that it is trained."""
    schedule = _FROM_GIVEN_WEIGHTS if has_weights else _FROM_RANDOM_WEIGHTS
    return layered(_SMALL[method], schedule, {} if has_backbone else _NARROW_RESNET)
