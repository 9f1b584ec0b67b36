"""Models the Kubernetes API server in memory, with the faults of a real one.

A request that the model does not implement raises an exception.
"""
