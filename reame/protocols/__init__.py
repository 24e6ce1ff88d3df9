"""Wire protocols. Each module owns one protocol's parsing, envelope, stream framing and errors."""
