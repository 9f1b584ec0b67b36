"""Deciding which Jobs to resize. Nothing here does I/O or keeps state."""
