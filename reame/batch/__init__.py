"""Batch jobs: whole files in, whole files out, resumably.

A `Source` checks its input into a `Worklist`. Each answer goes into the `Journal` as it comes, and the output is those
two joined in the input's order, so it can always be written again. `run.py` leads through all of it.
"""
