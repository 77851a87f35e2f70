"""Metrics for MMEngine's evaluators."""

from ._exact_match import ExactMatch
