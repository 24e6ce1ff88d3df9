"""One reader for each kind of document. They run in the worker's process, and are given bytes, never a path."""
