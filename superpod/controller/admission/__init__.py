"""Repairs the topology constraint of each new PodGroup and Volcano Job, or warns about it."""
