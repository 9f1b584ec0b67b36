"""Talks to the Kubernetes API server: requests, caches, leader election and the Manager."""
