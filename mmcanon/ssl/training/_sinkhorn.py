"""DINO's loss with the balanced targets of SwAV (Caron et al., 2020), as DINOv2 uses them."""

from collections.abc import Sequence

import torch
from lightly.loss.swav_loss import sinkhorn
from torch import Tensor, nn

# SwAV's three do not balance sharp targets, and the network then learns to send most images to one output.
_ITERATIONS = 60


class SinkhornLoss(nn.Module):
    """Takes what Lightly's `DINOLoss` does. The teacher's targets use all outputs equally within each batch.

    A running centre lets a young network sort all images into a few groups, which a short run never recovers from.
    """

    def __init__(self, student_temp: float) -> None:
        super().__init__()
        self.student_temp = student_temp

    def forward(self, teacher_out: Sequence[Tensor], student_out: Sequence[Tensor], teacher_temp: float) -> Tensor:
        # Lightly takes exp(score / temperature) as it is, which float32 cannot hold. Apple's GPU has no float64.
        scores = torch.cat(list(teacher_out))
        wide = (scores.cpu() if scores.is_mps else scores).double()
        targets = sinkhorn(wide, _ITERATIONS, teacher_temp, gather_distributed=True).float().to(scores.device)
        guesses = [(scores / self.student_temp).log_softmax(dim=1) for scores in student_out]
        losses = [
            -(target * guess).sum(dim=1).mean()
            for seen, target in enumerate(targets.chunk(len(teacher_out)))
            for view, guess in enumerate(guesses)
            if view != seen
        ]
        return torch.stack(losses).mean()
