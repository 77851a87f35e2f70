"""How the pose table's time and memory grow, up to the size of ImageNet. Constant columns mean linear growth."""

import io
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import torch
from mmengine.dataset import BaseDataset
from rich import box, print
from rich.table import Table

from mmcanon.canon import BootstrapRound
from mmcanon.geometry import Pose
from mmcanon.mm.engine import TrainingSet

SIZES = (13_000, 130_000, 1_300_000)


class Listed(BaseDataset):
    """Paths in the manner of ImageNet's; no file is opened."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(data_root="images")

    def load_data_list(self) -> list[dict[str, Any]]:
        return [{"img_path": f"images/n{i % 1000:08}/n{i % 1000:08}_{i}.JPEG"} for i in range(self.count)]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def measure(count: int) -> list[float]:
    dataset = Listed(count)
    samples, build = timed(lambda: TrainingSet([dataset], []))
    scores = Pose(torch.randn(count)), torch.rand(count), torch.rand(count)
    _, update = timed(lambda: BootstrapRound().apply(samples.table, *scores))
    file = io.BytesIO()
    _, save = timed(lambda: torch.save(samples.table.state_dict(), file))
    _, load = timed(lambda: samples.table.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True)))

    tracemalloc.start()
    samples = TrainingSet([dataset], [])
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    tensors = samples.table[:].angle.nbytes + samples.table[:].scale.nbytes  # which tracemalloc does not see
    seconds, sizes = (build, update, save, load), (kept + tensors, peak + tensors, file.tell())
    return [*(1e6 * value / count for value in seconds), *(value / count for value in sizes)]


if __name__ == "__main__":
    columns = ["Build\n(µs)", "Update\n(µs)", "Save\n(µs)", "Load\n(µs)", "Kept\n(B)", "Peak\n(B)", "Saved\n(B)"]
    table = Table("Samples", *columns, title="For each sample", box=box.SIMPLE)
    for count in SIZES:
        table.add_row(f"{count:,}", *(f"{value:.2f}" if value < 10 else f"{value:.0f}" for value in measure(count)))
    print(table)
