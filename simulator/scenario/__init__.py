"""Defines the format of scenario files, reads and writes them, and applies their steps."""
