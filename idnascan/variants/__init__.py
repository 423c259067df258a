"""Effects of variants on nearby sites."""

DEFAULT_DISTANCE = 500
"""Bases on each side of a variant whose sites count as nearby: about half the length of a CpG island."""
