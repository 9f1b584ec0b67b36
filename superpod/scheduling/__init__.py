"""The one model of scheduling: gangs, their constraints, and what fits on a node."""
