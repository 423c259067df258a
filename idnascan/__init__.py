"""Predict DNA methylation from sequence."""

__version__ = "0.1.0"
