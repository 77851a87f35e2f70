"""`mmcanon predict` with a re-identification model: finding each query in a gallery."""

from collections.abc import Sequence
from pathlib import Path

from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.files import refuse_faults
from mmcanon.mm.inference import Predictor
from mmcanon.mm.reid import ClipReIdent, KeptFeatures, best_matches, model_digest


def search(
    predictor: Predictor, queries: Sequence[Path], gallery: Sequence[Path], features_file: Path, top: int
) -> tuple[dict[Path, list[tuple[Path, float]]], int]:
    """The best matches of each usable query, and the number of usable gallery images."""
    if not isinstance(predictor.model, ClipReIdent):
        raise InputError("--gallery is for re-identification only, with a config such as reid/resnet18_folder")
    features = KeptFeatures(features_file, model_digest(predictor.model, predictor.settings))
    queries, _ = _embed(predictor, queries, features, "queries")
    gallery, computed = _embed(predictor, gallery, features, "gallery")
    print(f"Computed the features of {computed} gallery images, and reused {len(gallery) - computed}")
    return best_matches(queries, gallery, features, top), len(gallery)


def _embed(predictor: Predictor, images: Sequence[Path], features: KeptFeatures, role: str) -> tuple[list[Path], int]:
    """The usable images, and how many of them were new."""
    new = [image for image in track(images, f"Reading the {role}") if image not in features]
    samples = track(predictor(new), "Computing features", len(new))
    features.add((image, sample.get("embedding").cpu().numpy()) for image, sample in samples)
    usable = [image for image in images if image in features]
    if not usable:
        refuse_faults(predictor.faults)
    return usable, sum(image in features for image in new)
