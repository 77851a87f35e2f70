"""Writing a classifier as ONNX or torch.export, and trying the file before it is kept."""

import importlib.util
import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.nn import functional as F

from mmcanon.errors import InputError
from mmcanon.files import atomic_path

from ._wrapper import ExportWrapper

_TOLERANCES = {"scores": 1e-3, "angle": 0.1, "scale": 1e-3, "confidence": 1e-3, "shift": 1e-3, "mirror": 0}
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
def export_model(classifier: ExportWrapper, file_format: Format, path: Path) -> float:
    """Returns the largest difference between the file's scores and MMPretrain's. A file that differs is not kept."""
    images = _trial_images(classifier.shape)
    expected = classifier.reference(images)
    with atomic_path(path) as partial, _quietly():
        try:
            # Traced and tried at different batch sizes, so that one baked into the file would show.
            traced = (images[:2].clone(),)
            program = torch.export.export(classifier, traced, dynamic_shapes=[{0: Dim.DYNAMIC}], strict=False)
            _drop_stack_traces(program)
            file_format.write(program, classifier, partial)
            run = file_format.open(partial)
            found = [torch.cat(parts) for parts in zip(run(images[:1]), run(images[1:]), strict=True)]
        except OSError:
            raise
        except Exception as error:  # the exporters' and ONNX Runtime's errors share no other base
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"This model cannot be exported as {path.suffix}: {cause}") from error
        differences = dict(zip(classifier.outputs, map(torch.sub, found, expected), strict=True))
        for name, difference in differences.items():
            largest = ((difference + 180) % 360 - 180 if name == "angle" else difference).abs().max().item()
            if not largest <= _TOLERANCES[name]:
                raise InputError(f"The exported model's {name} would differ from MMPretrain's by {largest:.2g}")
    return differences["scores"].abs().max().item()


def _trial_images(shape: Sequence[int]) -> Tensor:
    """Coarse blotches, which unlike noise still differ from each other once shrunk."""
    coarse = torch.rand(4, shape[0], 7, 7, generator=torch.Generator().manual_seed(0))
    return F.interpolate(255 * coarse, shape[1:], mode="bilinear").round()


def _drop_stack_traces(program: ExportedProgram) -> None:
    """They hold the paths of this machine."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)


def _write_program(program: ExportedProgram, classifier: ExportWrapper, path: Path) -> None:
    file = io.BytesIO()  # on a full disk, torch's own writer aborts the process
    torch.export.save(program, file, extra_files={"mmcanon.json": json.dumps(classifier.description())})
    path.write_bytes(file.getbuffer())


def _write_onnx(program: ExportedProgram, classifier: ExportWrapper, path: Path) -> None:
    converted = torch.onnx.export(
        program,
        input_names=["images"],
        output_names=classifier.outputs,
        dynamic_shapes=[{0: "batch"}],
        opset_version=_ONNX_OPSET,
        dynamo=True,
        verbose=False,
    )
    assert converted is not None
    for node in converted.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    converted.model.metadata_props["mmcanon"] = json.dumps(classifier.description())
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
