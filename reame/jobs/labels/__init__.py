"""Label jobs: one of some labels for each text, by the model or by a classifier."""
