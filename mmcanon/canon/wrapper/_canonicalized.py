"""Any trained model behind a canonicalizer."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn

from mmcanon.backbones import IMAGENET_MEAN, IMAGENET_STD
from mmcanon.canon._canonicalizer import Canonicalizer, require_leave_alone
from mmcanon.canon.scorers import is_traced, require_positive
from mmcanon.errors import InputError
from mmcanon.geometry import Pose

from ._adapters import Transformers, adapter_for
from ._call import Call, Channels, Pixels, signature
from ._declarations import NO_SPLIT, Declaration, joined, merged, require_declared, require_kinds, rows_of, warped
from ._turn import Turn, lies_on_its_side


class _Forward:
    """Gives each wrapper a `forward` with its model's signature, which exporters and trainers read."""

    def __get__(self, wrapper: "Canonicalized | None", owner: type) -> Callable[..., Any]:
        def forward(*args: Any, **kwargs: Any) -> Any:
            """What the model gives for the upright images, with any boxes and maps moved back onto those given."""
            assert wrapper is not None
            return wrapper.with_poses(*args, **kwargs)[0]

        if wrapper is not None:
            forward.__signature__ = signature(wrapper.model, "forward")  # type: ignore[attr-defined]
        return forward


class Canonicalized(nn.Module):
    """Turns each image upright before `model` sees it. It is called as `model` is, and gives the same kind of output.

    The images are the first argument, or `pixel_values`: an (n, channels, h, w) batch, or a list of (channels, h, w).
    Boxes, masks, keypoints and maps come back in the frame of the images that were given. The inputs and outputs of
    timm, torchvision, Transformers, Ultralytics, OpenCLIP and the MM family are known, and one (n, k) tensor is taken
    for scores or features. Anything else is refused until it is declared.

    Args:
        model: Any module. Its attributes can be read and set through the wrapper.
        canonicalizer: The ready-made `'everyday'`, a file or folder that `mmcanon align` wrote, or an instance.
        turns: Answer with multiples of 360 / `turns` degrees, or with any angle if None. By default, as the
            canonicalizer says. The ready-made one makes quarter turns.
        mean: With `std`, how the model's input is normalised from pixels between 0 and 1. By default, as it states.
        std: See `mean`.
        leave_alone: Turn an image only if that is this many times as likely as no turn. By default, as the file says.
        model_vote: Let a classifier's own log confidence, times this, help to choose. It then runs three times.
        backbone: A folder with the weights of the scorer's backbone, if they are not to be fetched.
        channel_order: That of the model's input. By default, as the model states, or else 'rgb'.
        outputs: What the model returns, in the same structure, such as `{"boxes": "xyxy", "scores": "plain"}`.
        inputs: What its other arguments are, by name, such as `{"clicks": "xy"}`. Prompts and targets then turn too.
        methods: Further methods that get upright images, each with its outputs, such as `{"segment": "map"}`.
    """

    forward = _Forward()

    def __init__(
        self,
        model: nn.Module,
        canonicalizer: Canonicalizer | str | Path = "everyday",
        turns: int | Literal["own"] | None = "own",
        mean: Channels | None = None,
        std: Channels | None = None,
        leave_alone: float | None = None,
        model_vote: float = 0.0,
        backbone: str | Path | None = None,
        *,
        channel_order: Literal["rgb", "bgr"] | None = None,
        outputs: Declaration = None,
        inputs: Mapping[Any, Declaration] | None = None,
        methods: Mapping[str, Declaration] | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(model, nn.Module):
            raise InputError(f"Canonicalized wraps a torch module, not {type(model).__name__}")
        if not isinstance(model_vote, int | float) or not 0 <= model_vote < torch.inf:
            raise InputError(f"model_vote must be 0 or more, not {model_vote!r}")
        if not isinstance(inputs, Mapping | None) or not isinstance(methods, Mapping | None):
            raise InputError("inputs and methods are dicts, by the name of each argument or method")
        require_kinds(outputs=outputs, inputs=inputs, methods=methods)
        self._pixels = _pixels_of(model, mean, std, channel_order)
        self._inputs = dict(inputs or {})
        self._outputs = {"forward": outputs, **(methods or {})}
        self.model = model
        self.canonicalizer = _own_copy(canonicalizer, turns, leave_alone, backbone)
        self.canonicalizer.to(next(model.parameters(), torch.empty(0)).device)
        self.model_vote = float(model_vote)
        self.training = getattr(model, "training", False)  # an exported YOLO has no mode

    def with_poses(self, *args: Any, **kwargs: Any) -> tuple[Any, Pose]:
        """The output, and the pose that each image was found in."""
        return self._call("forward", args, kwargs)

    # Passing for the model

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "model" or name.startswith("__"):
                raise
        own = getattr(self.model, name)
        if callable(own) and (name in self._outputs or name in adapter_for(self.model).methods):
            return lambda *args, **kwargs: self._call(name, args, kwargs)[0]
        return own

    def __setattr__(self, name: str, value: Any) -> None:
        if self._keeps(name):
            super().__setattr__(name, value)
        else:
            setattr(self.model, name, value)

    def __delattr__(self, name: str) -> None:
        if self._keeps(name):
            super().__delattr__(name)
        else:
            delattr(self.model, name)

    def _keeps(self, name: str) -> bool:
        """Whether an attribute is the wrapper's own. Frameworks mark the module that they hold with private ones."""
        is_own = name in ("model", "canonicalizer", "model_vote", "training") or hasattr(type(self), name)
        return is_own or name.startswith("_") or "model" not in self._modules

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Hugging Face's `Trainer` looks at the class to find the labels, and to decide whether to save the config."""
        model = self.__dict__.get("_modules", {}).get("model")
        return type(model) if isinstance(adapter_for(model), Transformers) else type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), self.__getstate__()  # the usual way would ask for __class__

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Takes the wrapper's weights, or those of the model alone."""
        names = set(state_dict)
        if len(names & set(self.model.state_dict())) > len(names & set(self.state_dict())):
            return self.model.load_state_dict(state_dict, strict, assign)
        return super().load_state_dict(state_dict, strict, assign)

    def train(self, mode: bool = True) -> "Canonicalized":
        """Sets the model's mode. The canonicalizer stays in evaluation mode."""
        self.training = mode
        adapter_for(self.model).train(mode)
        return self

    def apply(self, fn: Callable[[nn.Module], None]) -> "Canonicalized":
        """Applies `fn` to the model alone, so that new initial weights leave the canonicalizer as it is."""
        self.model.apply(fn)
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Canonicalized":
        """`half()` and its like are for the model alone, since poses need float32."""

        def without_a_cast(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            return changed if changed.dtype == tensor.dtype else tensor.to(changed.device)

        if recurse:
            self.model._apply(fn)
            self.canonicalizer._apply(without_a_cast)
        return self

    # One call

    def _call(self, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, Pose]:
        return adapter_for(self.model).around(self._run, Call.of(self.model, method, args, kwargs, self._pixels))

    def _run(self, call: Call) -> tuple[Any, Pose]:
        call.require_images()
        require_declared(call.others, self._declared_inputs(call), "inputs={}")
        if not isinstance(call.images, Tensor):
            return self._on_list(call)
        if not is_traced() and len(call.images) == 0:
            return call(), Pose(call.images.new_zeros(0))
        if self.model_vote:
            return self._voted(call)
        pose = self._found(call.images, call.pixels)
        return self._on_batch(call, pose), pose

    def _on_list(self, call: Call) -> tuple[Any, Pose]:
        if self.model_vote:
            raise InputError("model_vote needs a classifier that takes one batch, not a list of images")
        poses, turns, upright = [], [], []
        for image in call.images:
            poses.append(self._found(image[None], call.pixels))
            turns.append(self._turn(image, poses[-1], bool(lies_on_its_side(poses[-1]))))
            upright.append(turns[-1].warp_batch(image[None], call.pixels.grey(image[None]))[0])
        output = call.given({call.key: upright} | warped(call.others, self._declared_inputs(call), turns))()
        return warped(output, self._declared_outputs(call, output), [turn.inverse() for turn in turns]), Pose.cat(poses)

    def _on_batch(self, call: Call, pose: Pose) -> Any:
        """Oblong images that lie on their side get another frame than the rest, and so a run of their own."""
        count, _, height, width = call.images.shape
        if height == width or self.canonicalizer.turns in (1, 2):
            return self._in_one_frame(call, pose, False)
        on_its_side = lies_on_its_side(pose)
        if is_traced():  # a graph cannot split a batch by its content, so it runs both frames
            outputs = [self._in_one_frame(call, pose, is_sideways) for is_sideways in (False, True)]
            return joined(outputs, self._declared_outputs(call, outputs[0]), [count] * 2, _picks(on_its_side.long()))
        if count == 1:
            return self._in_one_frame(call, pose, bool(on_its_side))
        # A batch that happens to need one frame goes the same way, so that what cannot be split fails at once.
        if any(isinstance(part, nn.modules.batchnorm._BatchNorm) and part.training for part in self.model.modules()):
            raise InputError(NO_SPLIT.format("batch norm needs them together until you call eval()"))
        outputs, groups = [], []
        for is_sideways in on_its_side.unique().tolist():
            groups.append(rows := (on_its_side == is_sideways).nonzero()[:, 0])
            arguments = {call.key: call.images[rows]} | rows_of(call.others, self._declared_inputs(call), rows, count)
            outputs.append(self._in_one_frame(call.given(arguments), pose[rows], is_sideways))
        counts, order = [len(rows) for rows in groups], torch.cat(groups).argsort()
        return joined(outputs, self._declared_outputs(call, outputs[0]), counts, order)

    def _in_one_frame(self, call: Call, pose: Pose, is_sideways: bool) -> Any:
        turn = self._turn(call.images, pose, is_sideways)
        upright = turn.warp_batch(call.images, call.pixels.grey(call.images))
        turned = call.given({call.key: upright} | warped(call.others, self._declared_inputs(call), turn))
        try:
            output = turned()
        except (AssertionError, RuntimeError, ValueError) as error:
            if not is_sideways or isinstance(error, torch.cuda.OutOfMemoryError):
                raise
            raise InputError(
                f"The model failed on an image that was turned from {turn.size} to {turn.output_size}. If it "
                f"takes only one size, give it square images, or set turns=2. It said: {error}"
            ) from error
        return warped(output, self._declared_outputs(call, output), turn.inverse())

    def _voted(self, call: Call) -> tuple[Any, Pose]:
        with torch.no_grad():
            poses, beliefs = zip(*self.canonicalizer.choices(self._view(call.images, call.pixels), 2), strict=True)
        poses = tuple(pose.to(call.images.device) for pose in poses)
        outputs = [self._on_batch(call, pose) for pose in poses]
        votes = torch.stack([_class_scores(output).float().log_softmax(dim=1).amax(dim=1) for output in outputs])
        rows = _picks((torch.stack(beliefs).to(votes.device) + self.model_vote * votes).argmax(dim=0))
        counts = [call.images.shape[0]] * len(outputs)
        return joined(outputs, self._declared_outputs(call, outputs[0]), counts, rows), Pose.cat(poses)[rows]

    def _found(self, images: Tensor, pixels: Pixels) -> Pose:
        with torch.no_grad():
            return self.canonicalizer.estimate(self._view(images, pixels)).pose.to(images.device)

    def _view(self, images: Tensor, pixels: Pixels) -> Tensor:
        """Models that move their own input to their device are given it on the CPU."""
        return pixels.for_scorer(images.to(self.canonicalizer.fill.device))

    def _turn(self, images: Tensor, pose: Pose, is_sideways: bool) -> Turn:
        """The way to upright."""
        return Turn(pose.inverse(), (images.shape[-2], images.shape[-1]), is_sideways, self.canonicalizer.resamples)

    def _declared_inputs(self, call: Call) -> Declaration:
        return merged(adapter_for(self.model).inputs(call), self._inputs)

    def _declared_outputs(self, call: Call, output: Any) -> Declaration:
        known = adapter_for(self.model).outputs(call, output)
        if isinstance(output, Tensor) and output.ndim == 2 and call.method != "generate":  # words may name places
            known = "plain"
        declared = merged(known, self._outputs.get(call.method))
        option = "outputs={}" if call.method == "forward" else f"methods={{{{{call.method!r}: {{}}}}}}"
        require_declared(output, declared, option)
        return declared


def _own_copy(
    canonicalizer: Canonicalizer | str | Path, turns: Any, leave_alone: float | None, backbone: str | Path | None
) -> Canonicalizer:
    if turns not in ("own", None):
        require_positive(turns=turns)
    if leave_alone is not None:
        require_leave_alone(leave_alone)
    if not isinstance(canonicalizer, Canonicalizer):
        own = Canonicalizer.load(canonicalizer, backbone=backbone)
    elif backbone is None:
        own = copy.deepcopy(canonicalizer)
    else:
        raise InputError("This canonicalizer has its weights already: give backbone to Canonicalizer.load")
    if turns != "own":
        own.turns = turns
    own.leave_alone = leave_alone or own.leave_alone
    return own.requires_grad_(False).eval()


def _pixels_of(model: nn.Module, mean: Channels | None, std: Channels | None, channel_order: str | None) -> Pixels:
    if (mean is None) != (std is None):
        raise InputError("Give both mean and std, or neither")
    if channel_order not in (None, "rgb", "bgr"):
        raise InputError(f"channel_order must be 'rgb' or 'bgr', not {channel_order!r}")
    if mean is not None and std is not None:
        stated = adapter_for(model).pixels()
        pixels = Pixels.of(mean, std, is_bgr=stated is not None and stated.is_bgr)
    elif stated := next(filter(None, (adapter_for(part).pixels() for part in model.modules())), None):
        pixels = stated  # the outermost statement, so that a backbone within the user's own module is found too
    else:
        name = type(model).__name__
        warnings.warn(
            f"{name} does not state its normalisation, so ImageNet's is assumed: give mean and std", stacklevel=3
        )
        pixels = Pixels.of(IMAGENET_MEAN, IMAGENET_STD)
    return pixels if channel_order is None else replace(pixels, is_bgr=channel_order == "bgr")


def _class_scores(output: Any) -> Tensor:
    scores = output.get("logits") if isinstance(output, Mapping) else output
    if not isinstance(scores, Tensor) or scores.ndim != 2:
        raise InputError("model_vote needs a classifier, whose output is (batch, classes) logits")
    return scores


def _picks(choice: Tensor) -> Tensor:
    """The rows to keep of whole batches that lie end to end, given the batch that each image takes."""
    return choice * choice.shape[0] + torch.arange(choice.shape[0], device=choice.device)
