"""The language model, asked for one of some labels."""
