"""Watches the gangs of a cluster for void constraints, splits and faults of the fabric."""
