"""This package presents a rank graph as text, JSON, SVG, GraphML or a rank table."""
