"""Makes vision models robust to how a picture was taken. Importing this package loads no framework."""

__version__ = "0.2.0"
