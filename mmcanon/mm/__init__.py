"""All that imports the MM stack. Configs reach it through `type='mmcanon.X'`."""

from .compat import guard_multimodal_import, restore_find_loader

restore_find_loader()
guard_multimodal_import()
