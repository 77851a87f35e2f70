"""What a small view of a whole picture misses: its print, and the exact direction of its straight lines."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ZOOM = 5  # print is read with the page's shorter side at this many times the scorer's `input_size`
LONGEST = 4  # of a strip, only this many times its width is looked at
STEPS = 8  # a close-up moves in steps of this fraction of its side

# Differences between neighbouring pixels, once normalised: black against white is 4.4.
_STROKE = 0.6
_GRAIN = 0.25

_RINGS = (0.2, 0.9)  # of the spectrum, as shares of the highest frequency


class PrintReader(nn.Module):
    """From (n, 1, h, w) `ink` whose lines are level to the (n,) log odds that its letters are not upside down.

    A frozen backbone sees which way lines of print run, but hardly which way up their letters stand.
    """

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, size, stride in ((1, 16, 6, 2), (16, 32, 3, 2), (32, 40, 3, 1), (40, 48, 3, 2)):
            layers += [nn.Conv2d(inputs, outputs, size, stride, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(48, 1, 1, bias=False))

    def forward(self, views: Tensor) -> Tensor:
        scores = self.layers(torch.cat([views, views.flip(2, 3)])).float().mean(dim=(1, 2, 3)).unflatten(0, (2, -1))
        return scores[0] - scores[1]


def ink(views: Tensor) -> Tensor:
    """(n, 1, h, w) grey views with the ground near 0 and the print near 1, whether it is dark or light."""
    views = views - views.mean(dim=(2, 3), keepdim=True)
    polarity = views.pow(3).mean(dim=(2, 3), keepdim=True).sign()
    return views * polarity / (views.abs().amax(dim=(2, 3), keepdim=True) + 0.1)


def grey_page(images: Tensor, side: int) -> Tensor:
    """(n, 1, h, w): the images in grey, with a shorter side of this length."""
    height, width = int(images.shape[2]), int(images.shape[3])
    shorter = min(height, width)
    top, left = (max(length - LONGEST * shorter, 0) // 2 for length in (height, width))
    size = [round((length - 2 * cut) * side / shorter) for length, cut in ((height, top), (width, left))]
    middle = images[..., top : height - top, left : width - left]
    return F.interpolate(middle.float().mean(dim=1, keepdim=True), size, mode="bilinear", antialias=True)


def print_density(grey: Tensor, side: int) -> Tensor:
    """(n, rows, columns): how much print each window of this side holds.

    Print has strokes both ways, unlike a rule or a barcode, and bare ground between them, unlike grass or a carpet.
    """
    across, down = (grey[..., 1:, 1:] - grey[..., 1:, :-1]).abs(), (grey[..., 1:, 1:] - grey[..., :-1, 1:]).abs()
    signs = torch.cat([across / _STROKE, down / _STROKE, 1 - (across + down) / _GRAIN], dim=1).clamp(0, 1)
    across, down, bare = F.avg_pool2d(signs, side // STEPS).split(1, dim=1)
    return F.avg_pool2d((torch.minimum(across, down) * bare).sqrt(), STEPS, stride=1)[:, 0]


def close_up(grey: Tensor, side: int) -> Tensor:
    """(n, 1, side, side): the part of each grey page that holds the most print."""
    density, (height, width) = print_density(grey, side), grey.shape[2:]
    best, columns = density.flatten(1).argmax(dim=1), density.shape[2]
    steps = torch.arange(side, device=grey.device)
    ys = (best // columns * (side // STEPS)).clamp(max=height - side)[:, None] + steps
    xs = (best % columns * (side // STEPS)).clamp(max=width - side)[:, None] + steps
    band = grey.gather(2, ys[:, None, :, None].expand(-1, 1, -1, width))
    return band.gather(3, xs[:, None, None, :].expand(-1, 1, side, -1))


def line_strengths(squares: Tensor) -> Tensor:
    """(n, 90): for each degree, how much of a square runs along it or across it. A picture without lines has 1 for all.

    A straight line is a ray in the spectrum, so this is the spectrum's mean along each ray, with all rings made equal.
    """
    with torch.autocast(squares.device.type, enabled=False):
        grey, side = squares.float().mean(dim=1, keepdim=True), int(squares.shape[-1])
        steps = torch.arange(side, device=grey.device) - (side - 1) / 2
        radii = (steps.square() + steps.square()[:, None]).sqrt() / (side / 2)
        window = (radii.clamp(max=1) * math.pi / 2).cos()  # or the frame would be the straightest line
        grey = (grey - (grey * window).sum(dim=(2, 3), keepdim=True) / window.sum()) * window
        # The Fourier transform in real numbers, since ONNX has no others, and twice as fine as usual.
        phases = math.pi * torch.linspace(-1, 1, 2 * side + 1, device=grey.device)[:, None] * steps
        cos, sin = phases.cos(), phases.sin()
        even, odd = cos @ grey, sin @ grey
        power = (even @ cos.T - odd @ sin.T).square() + (even @ sin.T + odd @ cos.T).square()
        angles = torch.arange(180, device=grey.device) * math.pi / 180
        rings = torch.linspace(*_RINGS, 64, device=grey.device)[:, None]
        grid = torch.stack([rings * angles.cos(), -rings * angles.sin()], dim=-1)
        rays = F.grid_sample(power, grid.expand(power.shape[0], -1, -1, -1), align_corners=True)[:, 0] + 1e-3
        return (rays / rays.mean(dim=2, keepdim=True)).mean(dim=1).unflatten(1, (2, 90)).mean(dim=1)
