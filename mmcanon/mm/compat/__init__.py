"""Internal: workarounds for faults and gaps in the MM stack. Each module names the versions that need it."""

from ._checkpoint_loading import extend_checkpoint_loading
from ._cpu_distributed import start_cpu_process_group
from ._device_choice import mmengine_on
from ._find_loader import restore_find_loader
from ._multimodal import guard_multimodal_import
from ._plain_state import drop_executable_config, make_plain
from ._traceable_swin import make_batch_size_dynamic

__all__ = [
    "drop_executable_config",
    "extend_checkpoint_loading",
    "guard_multimodal_import",
    "make_batch_size_dynamic",
    "make_plain",
    "mmengine_on",
    "restore_find_loader",
    "start_cpu_process_group",
]
