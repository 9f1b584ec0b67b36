"""The exporter serves one node's metrics of memory borrowing, shared memory, URMA and links."""
