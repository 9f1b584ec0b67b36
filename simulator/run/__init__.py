"""Plays a scenario in virtual time, on an in-memory cluster."""
