"""The exporter: one node's borrowing, shared memory and URMA metrics."""
