"""Between text and tokens: chat templates, decoding, stop strings and tool-call formats."""
