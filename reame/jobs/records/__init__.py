"""Record jobs: a schema filled in from each text."""
