"""`reame score`: compare the answers in an output with the right ones."""
