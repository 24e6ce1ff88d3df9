"""The only ctypes in Reame: building and loading the libraries, the model and its context."""
