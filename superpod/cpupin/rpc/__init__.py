"""This package speaks gRPC with the kubelet and with KubeVirt."""
