"""A device called "other", for machines that have none. It computes on the CPU, and refuses what a GPU would.

It has CUDA's rules on mixing devices, and the gaps of Apple's GPU in torch 2.7. torch cannot forget a device, so only
a process of its own may import this.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "other"
backend_registration._setup_privateuseone_for_python_backend(NAME)
DEVICE = torch.device(NAME, 0)
vars(getattr(torch, NAME)).update(
    get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
    get_rng_state=lambda device=None: torch.zeros(1, dtype=torch.uint8),
    set_rng_state=lambda state, device=None: None,
)

aten = torch.ops.aten
MISSING = {aten._linalg_eigh, aten._linalg_svd, aten.linalg_qr}
BY_INDEX = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
BORDER_PADDING = 1


class Remote(torch.Tensor):
    """A tensor on the device. Its numbers are in `local`."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    is_mps = True

    def __new__(cls, local):
        if local.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"The device has no {local.dtype}")
        layout = {"strides": local.stride(), "storage_offset": local.storage_offset(), "dtype": local.dtype}
        return torch.Tensor._make_wrapper_subclass(cls, local.shape, device=DEVICE, **layout)

    def __init__(self, local):
        self.local = local.resolve_conj().resolve_neg()

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return compute(operator, args, kwargs or {})

    def __repr__(self):
        return f"Remote({self.local})"

    def __format__(self, spec):
        return format(self.local, spec)

    def __reduce_ex__(self, protocol):
        return self.local.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy

    def tolist(self):
        return self.local.tolist()


def is_device(device):
    return device is not None and torch.device(device).type == NAME


def refuse_as_a_gpu_would(operator, args, kwargs):
    kind = operator.overloadpacket
    if kind in MISSING or (kind is aten.grid_sampler_2d and args[3] == BORDER_PADDING):
        raise NotImplementedError(f"The device lacks {operator}")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operator} got a generator of the CPU")
    # Indices and single numbers may come from the CPU.
    operands = tree_leaves((args[0], args[2:]) if kind in BY_INDEX else (args, kwargs))
    strays = [part for part in operands if isinstance(part, torch.Tensor) and not isinstance(part, Remote)]
    is_written = operator._schema.is_mutable and any(part is args[0] for part in strays)
    if kind not in (aten.copy_, aten._to_copy) and (is_written or any(part.ndim for part in strays)):
        raise RuntimeError(f"{operator} got tensors of two devices")


def compute(operator, args, kwargs):
    is_from_device = any(isinstance(part, Remote) for part in tree_leaves((args, kwargs)))
    target = kwargs.get("device")
    if not is_from_device and not is_device(target):
        return operator(*args, **kwargs)
    if is_from_device or kwargs.get("generator") is not None:
        refuse_as_a_gpu_would(operator, args, kwargs)
    values, options = tree_map_only(Remote, lambda tensor: tensor.local, (args, kwargs))
    result = operator(*values, **options | ({"device": torch.device("cpu")} if target else {}))
    if operator is aten.copy_.default:
        return args[0]
    if result is None or (target and not is_device(target)):
        return result
    result = tree_map_only(torch.Tensor, Remote, result)
    return return_and_correct_aliasing(operator, args, kwargs, result) if is_from_device else result


class Operators(TorchDispatchMode):
    """Also sees the operators that have no tensor among their arguments, such as `zeros`."""

    have_used_the_device = False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.have_used_the_device |= Remote in types
        return compute(operator, args, kwargs or {})


class Literals(TorchFunctionMode):
    """torch turns Python's numbers and lists into tensors out of sight of `Operators`, so they start on the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        options, first = dict(kwargs or {}), args[0] if args else None
        if function in (torch.tensor, torch.as_tensor) and is_device(options.get("device")):
            return function(*args, **options | {"device": None}).to(DEVICE)
        if not isinstance(first, Remote):
            return function(*args, **options)
        if function is torch.Tensor.new_tensor:
            return torch.tensor(args[1], **{"dtype": first.dtype} | options).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(part) if isinstance(part, list) else part for part in index)
            values = [part if torch.is_tensor(part) else first.new_full((), part) for part in args[2:]]
            return function(first, index, *values)
        is_learning = torch.is_grad_enabled() and any(getattr(part, "requires_grad", False) for part in args)
        if function is torch.nn.functional.grid_sample and is_learning:  # an error in the backward pass would abort
            raise NotImplementedError("The device lacks the gradient of grid_sample")
        if function is torch.nn.functional.scaled_dot_product_attention:  # which picks its kernel by the device
            return aten._scaled_dot_product_attention_math(*args, **options)[0]
        return function(*args, **options)
