"""HTTP: the Falcon app, and waitress under it."""
