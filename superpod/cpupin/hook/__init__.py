"""This package is the KubeVirt sidecar, which writes the CPU pins into a guest's domain XML."""
