"""ARCA: a tier in Redis, behind the local stores, that all the nodes of a fleet share."""
