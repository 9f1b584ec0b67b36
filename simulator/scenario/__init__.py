"""Scenario files: their format, and reading, writing and generating them."""
