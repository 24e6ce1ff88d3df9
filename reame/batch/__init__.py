"""Batch jobs: whole files in, whole files out, resumably.

The input is checked into a `Worklist`. Each answer goes into the `Journal` as it comes, and the `Output` is those two
joined in the input's order, so it can always be written again.
"""
