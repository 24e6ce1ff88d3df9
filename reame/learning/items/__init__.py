"""Finds a list of objects in a text's tables and like lines, by layout and arithmetic. No language model."""
