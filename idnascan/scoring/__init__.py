"""Scores and metrics for given sequences."""
