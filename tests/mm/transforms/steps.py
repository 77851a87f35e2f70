"""Every geometric pipeline step, set so that the middle of the picture stays in view."""

from mmengine.dataset import Compose

from mmcanon.geometry import Pose
from mmcanon.mm.transforms import SquareResize, with_pose_step

_CROP = {"scale": (110, 120), "crop_ratio_range": (0.85, 1), "prob": 1}
OPTIONS = {
    "CrowdCrops": {"size": 128, "count": 1, "scale": (0.8, 1.1), "flip": 0.5},
    "CrowdFlip": {"prob": 1},
    "CrowdMobius": {"prob": 1},
    "CrowdScale": {"factor": (0.7, 1.5)},
    "Letterbox": {"size": (150, 140)},
    "MobiusView": {"view": "top"},
    "RandomHomography": {"prob": 1},
    "RandomHomographyResizedCrop": _CROP,
    "RandomMobius": {"prob": 1},
    "RandomMobiusResizedCrop": _CROP,
    "RandomShift": {"fraction": 0.1},
    "RandomSquareResize": {"size": 100, "zoom": (0.8, 1.2), "shift": 0.1, "degrees": 180},
    "SquareResize": {"size": 80},
    "TiltView": {"degrees": 45},
}
STEPS = [*OPTIONS, "pose", "fused pose"]


def run_step(name, sample, random):
    if name in OPTIONS:
        results = Compose([{"type": f"mmcanon.{name}", **OPTIONS[name]}])(dict(sample))
        if name == "CrowdCrops":  # it gives a list of crops under each key that it moves
            results |= {
                key: value[0]
                for key, value in results.items()
                if value is not sample.get(key) and isinstance(value, list)
            }
        return results
    pose = Pose(random.uniform(-3, 3), random.uniform(0.8, 1.2), random.uniform(-0.05, 0.05, 2), random.random() < 0.5)
    return Compose(with_pose_step([SquareResize(90)] if name == "fused pose" else [], lambda _: pose))(sample)
