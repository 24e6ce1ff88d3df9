"""Learns from examples where each field of a record stands in a text, with no language model."""

from reame.learning.extraction.training import Trained, train

# Raise this when features or words change: stored weights would then mean something else.
VERSION = 3

__all__ = ["VERSION", "Trained", "train"]
