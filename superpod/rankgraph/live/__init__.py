"""This package builds the rank graph of a running gang from its pods and their nodes."""
