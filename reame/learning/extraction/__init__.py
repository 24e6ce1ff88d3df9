"""Learns from examples where each field of a record stands in a text, with no language model."""

from reame.learning.extraction.extractor import Extractor
from reame.learning.extraction.fields import Cell, Embedder, Field, same
from reame.learning.extraction.stored import VERSION, dump, load
from reame.learning.extraction.training import Trained, train

__all__ = ["VERSION", "Cell", "Embedder", "Extractor", "Field", "Trained", "dump", "load", "same", "train"]
