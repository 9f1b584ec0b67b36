"""The Kubernetes API: a small port, its kr8s adapter, the informer and the lease."""
