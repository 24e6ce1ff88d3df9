"""Reame: an LLM inference server for cheap CPUs.

The public surface is the command line, the config keys and the HTTP routes. In Python it is
`reame.__version__` and `reame.cli.main`; every other module is internal.
"""

__version__ = "0.1.0"
