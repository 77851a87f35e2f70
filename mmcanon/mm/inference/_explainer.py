"""One photo under turns and Möbius views, each with the map of where a classifier looks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from mmcanon.errors import InputError
from mmcanon.evaluation import ActivationMaps
from mmcanon.geometry import Mobius, Pose
from mmcanon.reports import Panel, with_heat

from ._pictures import as_picture
from ._trained import TrainedModel

_VIEWS = ("left", "right", "top", "bottom")
_LONGEST_NAME = 18


class Explainer:
    """Every map is of the class that the model gives the unchanged photo."""

    def __init__(self, trained: TrainedModel, degrees: Sequence[float], magnitude: float, layer: str | None) -> None:
        trained.require_classifier("explain")
        self._trained, self._model = trained, trained.model
        self._turns = {f"{angle:g}°": Pose.from_degrees(angle) for angle in degrees}
        self._views = {view: Mobius.view(view, magnitude) for view in _VIEWS}
        self.maps = ActivationMaps(self._model, layer)

    def panels(self, loaded: dict[str, Any], name: str) -> list[Panel]:
        """The photo, its map, and then the map of each change."""

        def packed(image: np.ndarray) -> Tensor:
            return self._trained.packed({**loaded, "img": image})["inputs"]

        photo = packed(loaded["img"].copy())
        first, label = self._explained(photo, "as it is", None)
        changes = (self._turns | self._views).items()
        others = [self._explained(packed(change.warp_image(loaded["img"])), text, label)[0] for text, change in changes]
        return [Panel(as_picture(photo, self._model), name), first, *others]

    def _explained(self, image: Tensor, change: str, label: int | None) -> tuple[Panel, int]:
        scores, pose = self._trained.classify(image[None])
        answer = int(scores.argmax())
        label = answer if label is None else label
        inputs = self._model.data_preprocessor({"inputs": image[None]})["inputs"]
        pose = None if pose is None else pose.to(inputs.device)
        heat = self.maps(lambda batch: self._logits(batch, pose), inputs, label)
        if pose is not None:  # the classifier saw the aligned image
            heat = pose.warp_batch(heat[None, None])[0, 0]
        name = str(self._trained.classes[answer] if answer < len(self._trained.classes) else answer)
        caption = f"{change}: {scores[0, answer]:.0%} {name[:_LONGEST_NAME]}{'' if answer == label else ' (changed)'}"
        return Panel(with_heat(as_picture(image, self._model), heat.cpu().numpy()), caption), label

    def _logits(self, inputs: Tensor, pose: Pose | None) -> Tensor:
        logits = self._model(inputs) if pose is None else self._model.head(self._model.features(inputs, pose))
        if not isinstance(logits, Tensor) or logits.ndim != 2:
            raise InputError(f"explain needs a classifier with one head, which {type(self._model).__name__} is not")
        return logits
