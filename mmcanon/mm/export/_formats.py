"""Writing a model as ONNX or torch.export, and trying the file before it is kept."""

import importlib.util
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from mmcanon.errors import InputError
from mmcanon.files import atomic_path

from ._wrapper import ExportWrapper

_ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_ONNX_OPSET = 18  # the first whose Resize can antialias

Run = Callable[[Tensor], Sequence[Tensor]]


class Format(NamedTuple):
    write: Callable[[ExportedProgram, ExportWrapper, Path], None]
    open: Callable[[Path], Run]


def format_of(path: Path) -> Format:
    if path.suffix == ".pt2":
        return Format(_write_program, lambda file: torch.export.load(file).module())
    if path.suffix != ".onnx":
        raise InputError(f"{path} must end in .onnx, or in .pt2 for torch.export")
    if not all(map(importlib.util.find_spec, _ONNX_PACKAGES)):
        raise InputError(f"ONNX export needs more packages: pip install {' '.join(_ONNX_PACKAGES)}")
    return Format(_write_onnx, _open_onnx)


@torch.no_grad()
def export_model(wrapper: ExportWrapper, file_format: Format, path: Path) -> dict[str, float]:
    """Returns how far each of the file's outputs is from `predict`'s, at most. A file that differs is not kept."""
    batches, expected = zip(*wrapper.trials(), strict=True)
    with atomic_path(path) as partial, _quietly():
        try:
            free = dict.fromkeys(wrapper.free_axes, Dim.DYNAMIC)
            program = torch.export.export(wrapper, (batches[0],), dynamic_shapes=[free], strict=False)
            _drop_stack_traces(program)
            file_format.write(program, wrapper, partial)
            run = file_format.open(partial)
            found = list(map(run, batches))
        except OSError:
            raise
        except Exception as error:  # the exporters' and ONNX Runtime's errors share no other base
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"This model cannot be exported as {path.suffix}: {cause}") from error
        gaps = list(map(wrapper.differences, found, expected))
        largest = {name: float(np.max([gap[name] for gap in gaps])) for name in wrapper.outputs}
        if missed := wrapper.misses(largest):
            raise InputError(f"The exported {missed[0]} would differ from predict's by {largest[missed[0]]:.2g}")
    return largest


def _drop_stack_traces(program: ExportedProgram) -> None:
    """They hold the paths of this machine."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)


def _write_program(program: ExportedProgram, wrapper: ExportWrapper, path: Path) -> None:
    file = io.BytesIO()  # on a full disk, torch's own writer aborts the process
    torch.export.save(program, file, extra_files={"mmcanon.json": json.dumps(wrapper.description())})
    path.write_bytes(file.getbuffer())


def _write_onnx(program: ExportedProgram, wrapper: ExportWrapper, path: Path) -> None:
    converted = torch.onnx.export(
        program,
        input_names=["images"],
        output_names=list(wrapper.outputs),
        dynamic_shapes=[wrapper.free_axes],
        opset_version=_ONNX_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert converted is not None
    for node in converted.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
        for value in node.outputs:  # these are named after their operations, and one of those is `embedding`
            if value.name in wrapper.outputs and not value.is_graph_output():
                value.name = f"inner_{value.name}"
    converted.model.metadata_props["mmcanon"] = json.dumps(wrapper.description())
    path.write_bytes(converted.model_proto.SerializeToString())


def _open_onnx(path: Path) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda images: [torch.from_numpy(output) for output in session.run(None, {"images": images.numpy()})]


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters' notes are about their own insides. What matters shows in the trial."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
