"""The language model, asked to fill in a schema."""
