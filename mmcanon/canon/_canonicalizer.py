"""Turning a batch of images upright."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from mmcanon.canon.scorers import require_positive
from mmcanon.errors import InputError
from mmcanon.geometry import Pose, Warp, disc

from ._copies import random_copies
from ._file import canonicalizer_file, read_canonicalizer, write_canonicalizer
from ._photo import scorer_input, upright
from ._posterior import Posterior, Prior
from .scorers import ZOOM, Reading, Scorer

_Photo = TypeVar("_Photo")


class Estimate(NamedTuple):
    """What a canonicalizer makes of each image in a batch.

    Attributes:
        pose: How each image is turned. Its inverse aligns the image.
        confidence: (n,): how certain each pose is, from 0 to 1.
        prior_loss: (n,): how badly each image fits the `Prior`, which is that it is upright.
    """

    pose: Pose
    confidence: Tensor
    prior_loss: Tensor


class Canonicalizer(nn.Module):
    """Finds how each image is turned and, if the scorer can tell, enlarged or shifted. One resampling undoes it.

    Examples:
        >>> from mmcanon.canon import PolarScorer
        >>> aligned, pose = Canonicalizer(PolarScorer())(torch.rand(2, 3, 96, 96))
        >>> aligned.shape, pose.degrees.shape
        (torch.Size([2, 3, 96, 96]), torch.Size([2]))

    Args:
        scorer: The equivariant network that scores each pose.
        prior: What `Estimate.prior_loss` measures against; by default the paper's.
        turned_copies: In training, score this many randomly posed copies of each image in its place. An exactly
            equivariant scorer sees no difference; a real one can no longer learn the pixel grid.
        end_to_end: Let a loss on the aligned image reach the scorer through the resampling.
        fill: What the corners that a turn uncovers are filled with: a number, or one for each channel.
        passes: In evaluation, predict this many times, each time on the image as aligned so far.
        min_confidence: In evaluation, leave an image as it is if its pose is less certain than this.
        mirror: In evaluation, also score each image's mirror image. For subjects whose mirror image is upright too.
        turns: In evaluation, answer only with multiples of 360 / `turns` degrees. 4 gives quarter turns.
        leave_alone: In evaluation, turn an image only if its best angle is this many times as likely as no turn.
        level: In evaluation, pick one of `turns` or else a quarter turn, and then also remove a slant of up to 45
            degrees from it. `leave_alone` applies to each of the two steps.
    """

    fill: Tensor

    def __init__(
        self,
        scorer: Scorer,
        prior: Prior | None = None,
        turned_copies: int = 0,
        end_to_end: bool = True,
        fill: Tensor | float = 0.0,
        passes: int = 1,
        min_confidence: float = 0.0,
        mirror: bool = False,
        turns: int | None = None,
        leave_alone: float = 1.0,
        *,
        level: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(scorer, Scorer):
            raise InputError(f"scorer must be a Scorer, such as PolarScorer, not {type(scorer).__name__}")
        if not isinstance(turned_copies, int) or turned_copies < 0:
            raise InputError(f"turned_copies must be a whole number, 0 or more, not {turned_copies}")
        if not isinstance(min_confidence, int | float) or not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must lie in [0, 1], not {min_confidence!r}")
        require_leave_alone(leave_alone)
        require_positive(passes=passes, turns=turns)
        self.scorer = scorer
        self.prior = prior or Prior()
        self.turned_copies = turned_copies
        self.end_to_end = end_to_end
        self.passes = passes
        self.min_confidence = min_confidence
        self.mirror = mirror
        self.turns = turns
        self.leave_alone = leave_alone
        self.level = level
        self.register_buffer("fill", torch.as_tensor(fill, dtype=torch.float32), persistent=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Pose]:
        """The aligned (n, channels, h, w) images, and the poses that they were found in."""
        pose = self.estimate(images).pose
        return self.undo(images, pose), pose

    def estimate(self, images: Tensor) -> Estimate:
        """The pose, confidence and prior loss of each of (n, channels, h, w) normalised images.

        This is the one way from images to poses. In evaluation it is `read` and then `decide`, with any further passes
        between them.
        """
        if self.training:
            return self._training_estimate(images)
        first = self.posterior(images)
        return Estimate(*self._peaks(self._refined(images, first), 1)[0], self.prior.loss(first))

    @torch.no_grad()
    def estimate_all(self, batches: Iterable[Tensor]) -> Estimate:
        """`estimate` in evaluation mode for many batches, which may be on any device. The result is on the CPU."""
        with self.evaluating():
            found = [self.estimate(batch.to(self.scorer.device)) for batch in batches]
        poses, confidences, losses = zip(*found, strict=True)
        return Estimate(Pose.cat(poses).to("cpu"), torch.cat(confidences).cpu(), torch.cat(losses).cpu())

    def align(self, image: _Photo, *, centre: bool = False, crop: bool = False) -> tuple[_Photo, Warp]:
        """One photo of any size, upright and of the same type, and the warp that took it there.

        It is a PIL image, an (h, w, channels) array or a (channels, h, w) tensor: RGB or grey, in bytes or in floats
        from 0 to 1. `warp.inverse()` takes what is found in the upright photo back onto this one.

        The result holds the whole picture. With `crop`, it is cut to the largest frame without black wedges. With
        `centre`, a scorer that finds the subject cuts it to that.
        """
        pose = self.estimate_all([self.prepare(image)]).pose[0]
        if self.scorer.locates and not centre:
            pose = Pose(pose.angle, mirror=pose.mirror)
        return upright(image, pose, crop=crop)

    def prepare(self, image: Any) -> Tensor:
        """(1, 3, h, w): as much as the scorer needs of one photo, which may be anything that `align` takes."""
        if self.scorer.reads_whole_picture:
            return scorer_input(image, ZOOM * self.scorer.input_size, whole=True)
        return scorer_input(image, self.scorer.view_size)

    def read(self, images: Tensor) -> Reading:
        """What the scorer sees in one pass. For quarter turns it may look beyond the disc."""
        if not isinstance(images, Tensor):
            raise InputError(f"A canonicalizer takes a batch of tensors, not {type(images).__name__}: use its align")
        read = self.scorer.read_quarter_turns if self._keeps_frame else self.scorer.read
        logits, place = read(images)
        if self.mirror and not self.training:
            logits = (logits + read(images.flip(-1)).logits.flip(-1).roll(1, dims=-1)) / 2
        return Reading(logits, place)

    def posterior(self, images: Tensor) -> Posterior:
        """The belief after one pass."""
        return self._posterior(self.read(images))

    def decide(self, reading: Reading) -> Estimate:
        """The estimate for images that the scorer has already read."""
        posterior = self._posterior(reading)
        return Estimate(*self._peaks(posterior, 1)[0], self.prior.loss(posterior))

    def candidates(self, images: Tensor, count: int) -> list[tuple[Pose, Tensor]]:
        """The `count` likeliest poses that are at least 45 degrees apart, each with its confidence."""
        return self._peaks(self._refined(images, self.posterior(images)), count)

    def choices(self, images: Tensor, count: int) -> list[tuple[Pose, Tensor]]:
        """No turn, and then the `count` likeliest poses, each with log odds that further evidence can be added to."""
        any_angle = self._refined(images, self.posterior(images))
        posterior = self._in_turns(any_angle)
        poses, masses = zip(*posterior.peaks(count), strict=True)
        as_it_is = poses[0].replace(angle=torch.zeros_like(poses[0].angle))
        odds = [posterior.log_probability(pose) for pose in (as_it_is, *poses)]
        odds[0] = odds[0] + math.log(self.leave_alone)
        levelled = [self._if_sure(self._levelled(pose, any_angle), masses[0]) for pose in (as_it_is, *poses)]
        return list(zip(levelled, odds, strict=True))

    def mean_over_poses(
        self, images: Tensor, count: int, scores_in: Callable[[Pose], Tensor]
    ) -> tuple[Tensor, Pose, Tensor]:
        """The mean of (n, classes) scores over the `count` likeliest poses, weighted by their confidence.

        Also the likeliest pose and its confidence.
        """
        poses, confidences = zip(*self.candidates(images, count), strict=True)
        scores, weights = torch.stack([scores_in(pose) for pose in poses]), torch.stack(confidences)[..., None]
        return (weights * scores).sum(dim=0) / weights.sum(dim=0), poses[0], confidences[0]

    def undo(self, images: Tensor, pose: Pose) -> Tensor:
        """After a zoom or a shift, which moves the edge of any earlier mask, the result is masked to its disc."""
        aligned = (pose if self.end_to_end else pose.detach()).inverse().warp_batch(images, self.fill)
        if len(self.scorer.scales) == 1 and not self.scorer.locates:
            return aligned
        fill = self.fill.reshape(-1, 1, 1).to(aligned)
        return (aligned - fill) * aligned.new_tensor(disc((images.shape[-2], images.shape[-1]))) + fill

    def save(self, path: str | Path) -> None:
        """Write the weights and settings into one `.safetensors` file."""
        names = ("turned_copies", "end_to_end", "passes", "min_confidence", "mirror", "turns", "leave_alone")
        options = {"prior": asdict(self.prior), "fill": self.fill.tolist(), "level": self.level}
        write_canonicalizer(Path(path), self.scorer, options | {name: getattr(self, name) for name in names})

    @staticmethod
    def load(path: str | Path, scorer: Scorer | None = None, backbone: str | Path | None = None) -> "Canonicalizer":
        """What `save` or `mmcanon align` wrote, or the ready-made `'everyday'`, in evaluation mode.

        A scorer that holds your own network has to be built and passed. `backbone` is a folder with the pretrained
        weights that the file names, if they are not to be fetched.
        """
        file = canonicalizer_file(path)
        try:
            scorer, options = read_canonicalizer(file, scorer, backbone)
            return Canonicalizer(scorer, Prior(**options.pop("prior")), **options).eval()
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged, or has settings that this mmcanon does not know: {error}") from error

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode, for this block alone."""
        was_training = self.training
        try:
            self.eval()
            yield
        finally:
            self.train(was_training)

    @property
    def resamples(self) -> bool:
        """Whether a pose can be other than a quarter turn."""
        return self.level or self.turns not in (1, 2, 4) or self.scorer.locates or len(self.scorer.scales) > 1

    @property
    def reads_quarter_turns(self) -> bool:
        """Whether the scorer looks at the whole square, and scores only its four quarter turns."""
        return self.scorer.reads_corners and self._keeps_frame

    @property
    def _keeps_frame(self) -> bool:
        return self.turns in (2, 4) and self.passes == 1 and not self.level and not self.training

    def _posterior(self, reading: Reading, origin: Pose | None = None) -> Posterior:
        logits, place = reading
        if origin is not None and place is not None:
            place = Pose(origin.angle) @ place
        return Posterior(logits, self.scorer.continuous, origin, self.scorer.scales, place)

    def _training_estimate(self, images: Tensor) -> Estimate:
        if self.turned_copies:
            copies, turn = random_copies(images.repeat(self.turned_copies, 1, 1, 1), self.scorer, self.fill)
            posterior = self._posterior(self.read(copies), origin=turn.inverse())
        elif self.scorer.needs_copies:
            raise InputError(f"This {type(self.scorer).__name__} learns from posed copies: set turned_copies=1")
        else:
            posterior = self.posterior(images)
        (pose, confidence), count = posterior.peak(), len(images)
        return Estimate(pose[:count], confidence[:count], self.prior.loss(posterior).view(-1, count).mean(dim=0))

    def _refined(self, images: Tensor, posterior: Posterior) -> Posterior:
        for _ in range(self.passes - 1):
            pose = posterior.peak()[0]
            shift = Pose(pose.angle)  # the scale is read afresh: a zoom would draw the mask's edge into view
            posterior = self._posterior(self.read(shift.inverse().warp_batch(images, self.fill)), origin=shift)
        return posterior

    def _peaks(self, any_angle: Posterior, count: int) -> list[tuple[Pose, Tensor]]:
        posterior = self._in_turns(any_angle)
        peaks = posterior.peaks(count)
        if self.leave_alone > 1:
            is_turned = posterior.odds_of_a_turn() > math.log(self.leave_alone)
            peaks = [(pose.replace(angle=pose.angle.where(is_turned, 0)), mass) for pose, mass in peaks]
        return [(self._if_sure(self._levelled(pose, any_angle), peaks[0][1]), mass) for pose, mass in peaks]

    def _in_turns(self, posterior: Posterior) -> Posterior:
        if self.turns is None and not self.level:
            return posterior
        return posterior.in_turns(self.turns or 4)

    def _levelled(self, pose: Pose, posterior: Posterior) -> Pose:
        if not self.level:
            return pose
        return pose.replace(angle=posterior.peak_near(pose, self.leave_alone))

    def _if_sure(self, pose: Pose, confidence: Tensor) -> Pose:
        return pose.where(confidence >= self.min_confidence, Pose()) if self.min_confidence else pose


def require_leave_alone(odds: float) -> None:
    if not isinstance(odds, int | float) or not 1 <= odds < math.inf:
        raise InputError(f"leave_alone must be 1 or more, not {odds!r}")
