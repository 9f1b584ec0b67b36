"""An in-memory Kubernetes API, with the faults of a real one. What it does not model, raises."""
