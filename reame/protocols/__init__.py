"""Wire protocols. Each module or package owns one protocol's parsing, envelope, stream framing and errors."""
