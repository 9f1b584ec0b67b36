"""This package reads and validates rank tables and topo files."""
