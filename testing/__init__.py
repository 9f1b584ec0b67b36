"""Helpers that the unit tests, the end-to-end tests and the benchmarks share."""
