"""This package is the device plugin, which offers a node's cores to the kubelet."""
