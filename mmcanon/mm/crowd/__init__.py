"""Crowd counting. The registry imports each kind on its own, so that `transforms` needs no MMPretrain."""
