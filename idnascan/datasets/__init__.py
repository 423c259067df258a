"""Labelled sites for training and evaluation."""
