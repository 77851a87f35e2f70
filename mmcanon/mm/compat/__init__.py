"""Internal: workarounds for faults and gaps in the MM stack. Each module names the versions that need it."""

from ._checkpoints import drop_executable_config, extend_checkpoint_loading, make_plain
from ._devices import mmengine_on, start_cpu_process_group
from ._imports import guard_multimodal_import, restore_find_loader
from ._traceable_swin import make_batch_size_dynamic
from ._warnings import demote_harmless_warning
