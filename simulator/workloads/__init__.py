"""Runs workloads on a real API server: simulated kubelets, and a stand-in for Volcano."""
