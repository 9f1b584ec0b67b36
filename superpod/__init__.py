"""Topology-aware Kubernetes for UB SuperPods."""

__version__ = "0.1.0"
