"""From words with their places, in a PDF or a scan, to lines, cells and reading order."""
