"""Genome in, tracks out."""
