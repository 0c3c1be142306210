"""Argument checks, size limits, sampling and parallel loops."""
