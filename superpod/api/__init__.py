"""Object types, names and quantities. No I/O."""
