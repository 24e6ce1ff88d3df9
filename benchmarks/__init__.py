"""Measurements of speed and accuracy. A regular package, or one that pyarrow 17 installs would hide it."""
