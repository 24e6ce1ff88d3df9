"""Jobs: one narrow task over many rows. A spec says what to do, and fitting it gives a job that answers."""
