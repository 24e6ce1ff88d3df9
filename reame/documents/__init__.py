"""Files to text, and text to passages and values. No language model."""
