"""Internal: one module for each kind of `mmcanon export`."""
