"""Models the hardware: the fabric of servers and cables, and UBS Engine on each server."""
