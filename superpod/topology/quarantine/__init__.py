"""Decides which nodes to take out for a fault of the fabric, and when to let them back in."""
