"""Do Möbius views help re-identification, and does the same-or-different threshold hold for other individuals?

The data is in Market-1501's layout, as `eumoths_reid.py` writes it.
"""

import argparse
from pathlib import Path

import numpy as np
from _runs import kept, print_table, require_same_settings, trained

import mmcanon
from mmcanon.evaluation import PerspectiveRecipe, TiltRecipe, same_threshold, score_ranking, squared_distances
from mmcanon.mm.config import TrainFlags, load_config
from mmcanon.mm.inference import MetricEvaluator


def threshold_errors(checkpoint: str, samples: list[dict]) -> list[float]:
    """Missed and false matches where the threshold was chosen, on half of the individuals, and then on the others."""
    model, rankings = mmcanon.load(checkpoint), []
    for half in (0, 1):
        own = [sample for sample in samples if sample["gt_label"] > 0 and sample["gt_label"] % 2 == half]
        sides = [[sample for sample in own if sample["is_query"] == side] for side in (True, False)]
        embeddings = ([one.embedding for one in model.predict([each["img_path"] for each in side])] for side in sides)
        labels = [[sample[key] for sample in side] for key in ("gt_label", "camera") for side in sides]
        rankings.append(score_ranking(squared_distances(*embeddings), *labels))
    rows = []
    for chosen, other in (rankings, rankings[::-1]):
        found, (matches, strangers) = same_threshold(chosen), 1 - other.nearest.T / 2
        errors = (matches <= found.threshold).mean(), (strangers > found.threshold).mean()
        rows.append([found.missed, found.false_matches, *(100 * share for share in errors)])
    return np.mean(rows, axis=0).tolist()


def figures_of(prob: float, seed: int) -> list[float]:
    config = load_config("reid/resnet18_market1501_fast", arguments.data, flags=TrainFlags(amp=arguments.amp))
    config.train_dataloader.dataset.pipeline[1].prob = prob
    folder = arguments.out / f"{prob}_seed{seed}"

    def measure() -> list[float]:
        evaluator = MetricEvaluator(config, checkpoint := trained(config, folder, seed))
        tilts, views = evaluator.suite(TiltRecipe()), evaluator.suite(PerspectiveRecipe())
        samples = list(map(evaluator.dataset.get_data_info, range(len(evaluator.dataset))))
        return [tilts.clean, tilts.mean, views.mean, tilts.original["rank1"], *threshold_errors(checkpoint, samples)]

    return kept(folder / "figures.json", measure)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--probs", type=float, nargs="+", default=[0.0, 0.1], help="the shares of distorted images")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/reid_mobius"))
    arguments = parser.parse_args()
    require_same_settings(arguments, "data", "amp")
    rows = []
    for prob in arguments.probs:
        by_seed = np.array([figures_of(prob, seed) for seed in arguments.seeds])
        rows.append([f"{prob:.0%}", *(f"{one.mean():.1f} ± {np.ptp(one) / 2:.1f}" for one in by_seed.T)])
    errors = [f"{error}, {where}" for where in ("as chosen", "on others") for error in ("Missed", "False")]
    print_table(["Möbius views", "mAP", "Tilted", "Under Möbius views", "Rank-1", *errors], rows)
