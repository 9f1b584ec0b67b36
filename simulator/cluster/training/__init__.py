"""Models training Jobs, and the parts of a cluster that run them."""
