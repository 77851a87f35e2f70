"""Internal: one module for each sub-command. Its docstring is its help, and it has `add_arguments` and `run`."""
