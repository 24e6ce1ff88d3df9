"""Choosing tokens: samplers, grammar masks and draft acceptance."""
