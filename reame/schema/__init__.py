"""What an answer may hold: its fields, how a typed cell is read, what is valid, and which values are the same."""
