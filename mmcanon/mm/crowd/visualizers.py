"""Pictures for `mmcanon test --show` and `--show-dir`."""

from typing import Any

import numpy as np
from mmengine.dist import master_only
from mmengine.structures import BaseDataElement
from mmengine.visualization import Visualizer

from mmcanon.files import write_image
from mmcanon.registry import VISUALIZERS
from mmcanon.reports import draw_heads

__all__ = ["CrowdVisualizer"]


@VISUALIZERS.register_module()
class CrowdVisualizer(Visualizer):
    """Draws the predicted heads, through the method that MMPretrain's `VisualizationHook` calls."""

    @master_only
    def visualize_cls(
        self,
        image: np.ndarray,
        data_sample: BaseDataElement,
        name: str = "",
        step: int = 0,
        show: bool = False,
        wait_time: float = 0,
        out_file: str | None = None,
        **for_classifiers: Any,
    ) -> None:
        picture = draw_heads(image, data_sample.pred_points.cpu().numpy())
        if show:
            self.show(np.asarray(picture), win_name=name, wait_time=wait_time)
        if out_file is None:
            self.add_image(name, np.asarray(picture), step)
        else:
            write_image(out_file, picture)
