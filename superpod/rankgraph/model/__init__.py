"""This package holds the rank graph, its queries and its builders. It does no I/O."""
