"""Questions that are answered from a few passages: of a folder of documents, or of each row's own text."""
