"""Tables as people and programs save them: a reader and a writer for each format."""
