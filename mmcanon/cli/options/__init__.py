"""Internal: the options that several commands share, one module for each group."""
