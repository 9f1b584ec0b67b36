"""Plays a scenario in real time, on sockets and optionally on a real cluster."""
