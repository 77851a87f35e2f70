"""Any trained model behind a canonicalizer."""

import copy
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from mmcanon.canon._canonicalizer import Canonicalizer, require_leave_alone
from mmcanon.canon.scorers import middle_square, normalise_for_scorer, require_positive
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._call import Call, is_traced
from ._normalisation import Channels, normalisation
from ._outputs import class_scores, gather_outputs, unwarp_item, unwarp_output
from ._turn import Turn, lies_on_its_side

_GREY = 0.45  # in the corners that a turn uncovers, where black misleads a trained model more
_BRIGHTEST = 16  # far above any pixel from 0 to 1, and far below most from 0 to 255
_METHODS_ON_IMAGES = ("encode_image", "extract_feat", "forward_features", "get_image_features")
_METHODS_ON_OTHER_INPUT = ("generate", "predict", "test_step", "val_step")


class Canonicalized(nn.Module):
    """Turns each image upright before `model` sees it. It is called as `model` is, and gives the same kind of output.

    The images are the first argument: an (n, channels, h, w) batch, or a list of (channels, h, w) images as
    torchvision's detectors take. Boxes, masks, keypoints and maps come back in the frame of the images that were given.

    Args:
        model: Any module. Its attributes can be read through the wrapper. Of its methods, `encode_image`,
            `extract_feat`, `forward_features` and `get_image_features` get upright images too.
        canonicalizer: The ready-made `'everyday'`, a file or folder that `mmcanon align` wrote, or an instance.
        turns: Answer with multiples of 360 / `turns` degrees, or with any angle if None.
        mean: With `std`, how the model's input is normalised from RGB between 0 and 1. By default, as the model states.
        std: See `mean`.
        leave_alone: Turn an image only if that is this many times as likely as no turn. By default, as the file says.
        model_vote: Let a classifier's own log confidence, times this, help to choose. It then runs three times.
        backbone: A folder with the weights of the scorer's backbone, if they are not to be fetched.
    """

    _mean: Tensor
    _std: Tensor

    def __init__(
        self,
        model: nn.Module,
        canonicalizer: Canonicalizer | str | Path = "everyday",
        turns: int | None = 4,
        mean: Channels | None = None,
        std: Channels | None = None,
        leave_alone: float | None = None,
        model_vote: float = 0.0,
        backbone: str | Path | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise InputError(f"Canonicalized wraps a torch module, not {type(model).__name__}")
        if not isinstance(model_vote, int | float) or not 0 <= model_vote < torch.inf:
            raise InputError(f"model_vote must be 0 or more, not {model_vote!r}")
        require_positive(turns=1 if turns is None else turns)
        require_leave_alone(1 if leave_alone is None else leave_alone)
        device = next(model.parameters(), torch.empty(0)).device
        for name, values in zip(("_mean", "_std"), normalisation(model, mean, std), strict=True):
            self.register_buffer(name, values.to(device), persistent=False)
        if isinstance(canonicalizer, Canonicalizer):
            if backbone is not None:
                raise InputError("This canonicalizer has its weights already: give backbone to Canonicalizer.load")
            own = copy.deepcopy(canonicalizer)
        else:
            own = Canonicalizer.load(canonicalizer, backbone=backbone)
        own.turns, own.leave_alone = turns, leave_alone or own.leave_alone
        self.model = model
        self.canonicalizer = own.requires_grad_(False).eval().to(device)
        self.model_vote = float(model_vote)
        self.training = model.training

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name.startswith("_") or name == "model":
                raise
        own = getattr(self.model, name)
        if name in _METHODS_ON_OTHER_INPUT:
            warnings.warn(
                f"The model's {name} gets the images as they are. Call the wrapper to turn them", stacklevel=2
            )
        return (lambda *args, **kwargs: self._run(own, args, kwargs)[0]) if name in _METHODS_ON_IMAGES else own

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Canonicalized":
        """`half()` and its like are for the model alone, since poses need float32."""

        def without_a_cast(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype == tensor.dtype else tensor.to(changed.device)

        if recurse:
            self.model._apply(fn)
            self.canonicalizer._apply(without_a_cast)
        return super()._apply(without_a_cast, recurse=False)

    def train(self, mode: bool = True) -> "Canonicalized":
        super().train(mode)
        self.canonicalizer.eval()
        return self

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What `model` gives for the upright images, with any boxes and maps moved back onto those given."""
        return self.with_poses(*args, **kwargs)[0]

    def with_poses(self, *args: Any, **kwargs: Any) -> tuple[Any, Pose]:
        """The output, and the pose that each image was found in."""
        return self._run(self.model, args, kwargs)

    def _run(self, model: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Pose]:
        if kwargs.get("return_dict") is False:  # only its name tells DETR's boxes from other tensors
            output, pose = self._run(model, args, {**kwargs, "return_dict": True})
            return output.to_tuple(), pose
        call = Call.of(model, args, kwargs)
        if not isinstance(call.images, Tensor):
            return self._on_list(call.images, call)
        if not is_traced() and len(call.images) == 0:
            return call(call.images), Pose(call.images.new_zeros(0))
        if self.model_vote:
            return self._voted(call.images, call)
        pose = self._found(call.images)
        return self._on_batch(call.images, pose, call), pose

    def _on_batch(self, images: Tensor, pose: Pose, call: Call) -> Any:
        def run(rows: Tensor | slice, is_sideways: bool) -> Any:
            turn = self._turn(images, pose[rows], is_sideways)
            upright = turn.upright(images[rows], self._fill())
            try:
                output = call(upright)
            except (AssertionError, RuntimeError, ValueError) as error:
                if not is_sideways or isinstance(error, torch.cuda.OutOfMemoryError):
                    raise
                raise InputError(
                    f"The model failed on an image that was turned from {turn.size} to {turn.upright_size}. If it "
                    f"takes only one size, give it square images, or set turns=2. It said: {error}"
                ) from error
            return unwarp_output(output, turn)

        on_its_side, everything = lies_on_its_side(pose), slice(None)
        if images.shape[2] == images.shape[3]:
            return run(everything, False)
        if is_traced():  # a graph cannot split a batch by its content, so it runs both frames
            return gather_outputs([run(everything, False), run(everything, True)], _picks(on_its_side.long()))
        if on_its_side.all() or not on_its_side.any():
            return run(everything, bool(on_its_side.any()))
        call.require_only_images()
        level, sideways = (~on_its_side).nonzero()[:, 0], on_its_side.nonzero()[:, 0]
        return gather_outputs([run(level, False), run(sideways, True)], torch.cat([level, sideways]).argsort())

    def _on_list(self, images: Sequence[Tensor], call: Call) -> tuple[Any, Pose]:
        if self.model_vote:
            raise InputError("model_vote needs a classifier that takes one batch, not a list of images")
        poses = [self._found(image[None]) for image in images]
        turns = [
            self._turn(image, pose, bool(lies_on_its_side(pose))) for image, pose in zip(images, poses, strict=True)
        ]
        output = call([turn.upright(image[None], self._fill())[0] for image, turn in zip(images, turns, strict=True)])
        if isinstance(output, list) and len(output) == len(images):
            output = list(map(unwarp_item, output, turns))
        return output, Pose.cat(poses)

    def _voted(self, images: Tensor, call: Call) -> tuple[Any, Pose]:
        with torch.no_grad():
            poses, beliefs = zip(*self.canonicalizer.choices(self._view(images), 2), strict=True)
        outputs = [self._on_batch(images, pose, call) for pose in poses]
        votes = torch.stack([class_scores(output).float().log_softmax(dim=1).amax(dim=1) for output in outputs])
        rows = _picks((torch.stack(beliefs) + self.model_vote * votes).argmax(dim=0))
        return gather_outputs(outputs, rows), Pose.cat(poses)[rows]

    def _found(self, images: Tensor) -> Pose:
        with torch.no_grad():
            return self.canonicalizer.candidates(self._view(images), 1)[0][0]

    def _view(self, images: Tensor) -> Tensor:
        pixels = middle_square(images).float() * self._std + self._mean
        if not is_traced() and (brightest := pixels.max().item()) > _BRIGHTEST:
            raise InputError(
                f"By the model's mean and std, these images have pixels of {brightest:.0f}, where 1 is white. "
                "Normalise them, or give the mean and std that they have: 0 and 1 / 255 for values up to 255"
            )
        return normalise_for_scorer(pixels)

    def _turn(self, images: Tensor, pose: Pose, is_sideways: bool) -> Turn:
        return Turn(pose, (images.shape[-2], images.shape[-1]), is_sideways, self.canonicalizer.resamples)

    def _fill(self) -> Tensor:
        return (_GREY - self._mean) / self._std


def _picks(choice: Tensor) -> Tensor:
    """The rows to keep of whole batches that lie end to end, given the batch that each image takes."""
    return choice * choice.shape[0] + torch.arange(choice.shape[0], device=choice.device)
