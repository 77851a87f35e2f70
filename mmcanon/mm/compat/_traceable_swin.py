"""MMPretrain 1.2.0's Swin passes the batch size through `int`, which fixes it in an exported model."""

from torch import Tensor, nn


def make_batch_size_dynamic(model: nn.Module) -> None:
    """Give this model's window attention the same steps without that conversion."""
    from mmpretrain.models.utils import ShiftWindowMSA  # this package is imported before its own guards are in place

    for module in model.modules():
        if isinstance(module, ShiftWindowMSA):
            module.window_reverse = _join_windows


def _join_windows(windows: Tensor, height: int, width: int, side: int) -> Tensor:
    channels = windows.shape[-1]
    tiles = windows.view(-1, height // side, width // side, side, side, channels)
    return tiles.transpose(2, 3).reshape(-1, height, width, channels)
