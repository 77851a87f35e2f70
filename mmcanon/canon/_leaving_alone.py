"""How strongly to prefer no turn, judged from the scores of a whole set of photos."""

from torch import Tensor

_CAUTION = 20  # turning an upright photo does more harm than missing a turned one
_MOST = 200.0
_SHARPNESSES = (0.3, 0.4, 0.5, 0.65, 0.8, 1.0)


def suitable_leave_alone(logits: Tensor) -> float:
    """The `leave_alone` for photos with these (n, bins) logits, from the share that seems to be upright."""
    share = _mixture(logits)[0]
    caution = min(_CAUTION, logits.shape[1] + 1)  # among few turns, a wrong one is seldom likelier by chance
    return min(max(caution * share / (1 - share), 1.0), _MOST)


def suitable_sharpness(logits: Tensor) -> float:
    """The factor that makes the logits of mostly upright photos no surer than they should be."""
    return max(_SHARPNESSES, key=lambda factor: _mixture(factor * logits)[1])


def _mixture(logits: Tensor) -> tuple[float, float]:
    """If some photos are upright and the rest turned at random: the likeliest share, and its log likelihood."""
    upright = logits.float().softmax(dim=1)[:, 0] * logits.shape[1]
    share = upright.new_tensor(0.5)
    for _ in range(100):
        share = (share * upright / (share * upright + 1 - share)).mean().clamp(max=0.999)
    return share.item(), (share * upright + 1 - share).log().mean().item()
