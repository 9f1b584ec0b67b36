"""Runs a whole cluster on this machine: real Kubernetes servers, and a simulated fabric."""
