"""Writes Slurm's topology.conf and topology.yaml, for the plugins `block` and `tree`."""
