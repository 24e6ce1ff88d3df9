"""Proposing tokens for the model to verify: one file per source, and the controller."""
