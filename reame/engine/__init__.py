"""The one decode loop, and all that feeds it. It knows nothing of HTTP."""
