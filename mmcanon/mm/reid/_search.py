"""Finding each query in a gallery, with embeddings that are kept from one search to the next."""

import hashlib
import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from mmcanon import __version__
from mmcanon.console import track
from mmcanon.errors import InputError
from mmcanon.files import file_digest, is_copy, refuse_faults, write_bytes
from mmcanon.mm.config import evaluation_pipeline
from mmcanon.mm.inference import TrainedModel

_FORMAT_VERSION = 1
_HEADER_KEY = "mmcanon.features"
_BLOCK = 256  # queries at a time: the similarities of all pairs are never held at once


class Search:
    def __init__(self, trained: TrainedModel, features_file: Path) -> None:
        self._trained = trained
        self._features = KeptFeatures(features_file, _model_digest(trained))

    def embed(self, images: Sequence[Path], role: str, faults: list[str]) -> tuple[list[Path], int]:
        """The usable images, and how many of them were new. What is wrong with the others is added to `faults`."""
        new = [image for image in track(images, f"Reading the {role}") if image not in self._features]
        results = track(self._trained.predict_files(new, faults), "Computing features", len(new))
        self._features.add((image, result.embedding) for image, result in results)
        usable = [image for image in images if image in self._features]
        if not usable:
            refuse_faults(faults)
        return usable, sum(image in self._features for image in new)

    def best_matches(
        self, queries: Sequence[Path], gallery: Sequence[Path], count: int
    ) -> dict[Path, list[tuple[Path, float]]]:
        """Each query's nearest `count` images with their cosine similarities. A query and its copies are no matches."""
        embeddings, found = self._features.of(gallery), {}
        for start in range(0, len(queries), _BLOCK):
            block = queries[start : start + _BLOCK]
            for query, similarities in zip(block, self._features.of(block) @ embeddings.T, strict=True):
                ranked = np.argsort(-similarities, kind="stable")
                nearest = itertools.islice((place for place in ranked if not is_copy(query, gallery[place])), count)
                found[query] = [(gallery[place], float(similarities[place])) for place in nearest]
        return found

    def about_threshold(self) -> str:
        """How far to trust the model's `current_threshold`."""
        model = self._trained.model
        if model.current_threshold is None:
            return "This checkpoint holds no threshold from a validation. To tell who is new, give --threshold."
        rule = f"A match counts as the same individual above a similarity of {model.current_threshold:.3f}."
        if model.threshold is not None:
            return rule
        return (
            f"{rule} That was chosen on {model.stored_queries:,.0f} validation queries, with "
            f"{model.stored_individuals:,.0f} individuals in the gallery. There it missed {model.stored_missed:.0f}% "
            f"of known ones, and took {model.stored_false_matches:.0f}% of new ones for known. A larger gallery gives "
            "more false matches."
        )


class KeptFeatures:
    """Each embedding is filed under its image's content, so names and dates play no part.

    Args:
        file: Where they are kept. What another model left there is dropped.
        model_digest: Stands for all but the image that decides an embedding.
    """

    def __init__(self, file: Path, model_digest: str) -> None:
        self._file = file
        self._header = {"version": _FORMAT_VERSION, "model": model_digest}
        self._embeddings = self._read() if file.exists() else {}
        self._digests: dict[Path, str] = {}

    def __contains__(self, image: Path) -> bool:
        return self._digest(image) in self._embeddings

    def of(self, images: Sequence[Path]) -> np.ndarray:
        return np.stack([self._embeddings[self._digest(image)] for image in images])

    def add(self, embeddings: Iterable[tuple[Path, np.ndarray]]) -> None:
        """What was computed is saved even if the rest is interrupted."""
        count = len(self._embeddings)
        try:
            for image, embedding in embeddings:
                self._embeddings[self._digest(image)] = embedding
        finally:
            if len(self._embeddings) > count:
                self._write()

    def _digest(self, image: Path) -> str:
        if image not in self._digests:
            try:
                self._digests[image] = file_digest(image)
            except OSError:  # the image reader names the fault
                self._digests[image] = ""
        return self._digests[image]

    def _read(self) -> dict[str, np.ndarray]:
        try:
            with safe_open(self._file, "np") as stored:
                if json.loads((stored.metadata() or {})[_HEADER_KEY]) != self._header:
                    return {}
                digests = (row.tobytes().hex() for row in stored.get_tensor("digests"))
                return dict(zip(digests, stored.get_tensor("embeddings"), strict=True))
        except (KeyError, OSError, SafetensorError, ValueError) as error:
            problem = f"{self._file} holds no features of an earlier search, or is damaged"
            raise InputError(f"{problem}: delete it, or name another file with --features") from error

    def _write(self) -> None:
        digests = np.array([list(bytes.fromhex(digest)) for digest in self._embeddings], np.uint8)
        arrays = {"digests": digests, "embeddings": np.stack(list(self._embeddings.values()))}
        write_bytes(self._file, save(arrays, {_HEADER_KEY: json.dumps(self._header)}))


def _model_digest(trained: TrainedModel) -> str:
    """Of the weights, of the settings that build the model and prepare its images, and of mmcanon's version."""
    settings = {name: value for name, value in trained.config.model.items() if name != "threshold"}
    digest = hashlib.sha256(ascii((__version__, settings, evaluation_pipeline(trained.config))).encode())
    for weight in trained.model.state_dict().values():
        digest.update(weight.cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
