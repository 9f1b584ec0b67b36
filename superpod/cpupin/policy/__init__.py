"""This package decides which free cores a request gets. It does not talk to the kubelet."""
