"""Finding the same individual again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from torch import Tensor

from mmcanon.evaluation import score_ranking, squared_distances
from mmcanon.files import read_image
from mmcanon.reports import Gallery, Panel

from ._task import SHOWN, SIDE, Exported, Framed, Mistakes, Output, Robustness, Task, short_name

_MOST_QUERIES = 1000  # to search for mistakes
_JUNK = -1


@dataclass(frozen=True)
class Embedding:
    """A re-identification model's answer for one image: a unit vector, so a dot product is a cosine similarity."""

    embedding: np.ndarray


class _Mismatches(Mistakes):
    def gallery(self) -> Gallery | None:
        queries = [sample for sample in self.samples if sample.get("is_query")]
        gallery = [sample for sample in self.samples if not sample.get("is_query") and sample.gt_label != _JUNK]
        if not queries or not gallery:
            return None
        queries = queries[:: -(-len(queries) // _MOST_QUERIES)]
        sides = queries, gallery
        distances = squared_distances(*(np.stack([sample.embedding for sample in side]) for side in sides))
        labels: list[Any] = [np.array([int(sample.gt_label) for sample in side]) for side in sides]
        if all(sample.get("camera") is not None for sample in self.samples):
            labels += [np.array([sample.camera for sample in side]) for side in sides]
        ranking, exhibits = score_ranking(distances, *labels), []
        for place in np.argsort(-ranking.first_ranks, kind="stable")[:SHOWN]:
            query, rank = ranking.queries[place], ranking.first_ranks[place]
            if rank > 1:
                is_same = labels[1] == labels[0][query]
                is_match = is_same & (labels[3] != labels[2][query]) if len(labels) == 4 else is_same
                nearest = (gallery[np.where(kept, distances[query], np.inf).argmin()] for kept in (~is_same, is_match))
                pictures = [read_image(sample.img_path, SIDE) for sample in (queries[query], *nearest)]
                text = f"The right person comes at rank {rank:,}"
                exhibits.append(Panel(pictures[0], text, beside=pictures[1:], path=short_name(queries[query])))
        note = "Each row of three shows a query, the wrong person who was ranked first, and the nearest true match."
        return Gallery(note if exhibits else "Every query found the right person first.", exhibits)


class _ExportedEmbedder(Exported):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.outputs = {"embedding": Output("(batch, dimensions): unit vectors", 1e-4)}
        model.channels_last = False  # the runtime chooses its own layout

    def __call__(self, framed: Framed) -> tuple[Tensor, ...]:
        return (self.model.embed(self.model.data_preprocessor({"inputs": framed.images})["inputs"]),)


class Reidentify(Task):
    mistakes = _Mismatches
    # The gallery stays as it is, so the queries come as if from another camera.
    robustness = Robustness(
        {"type": "mmcanon.RankingMetric", "rerank": False}, ("mAP", "rank1", "rank5"), itemgetter("is_query")
    )
    searches = True
    predict_options = ("threshold",)
    trained_settings = ("last_stride",)
    measures_its_backbone = True
    tests_without_classes = True

    def needs_feature_map(self, model: dict[str, Any]) -> bool:
        return (model.get("head") or {}).get("stripes", 1) > 1

    def prediction(self, sample: Any, classes: Sequence[str]) -> Embedding:
        return Embedding(sample.embedding.cpu().numpy())

    def exported(self, model: Any) -> Exported:
        return _ExportedEmbedder(model)

    def next_steps(self, model: Any, run: str, folder: Callable[[str], str]) -> dict[str, str]:
        return {
            "Find people in a gallery": f"mmcanon predict {run} {folder('query')} --gallery {folder('gallery')}",
            "See how it copes with a tilted camera": f"mmcanon robustness {run}",
            "Export it as an ONNX file": f"mmcanon export model {run}",
        }
