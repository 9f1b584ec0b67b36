"""Generates random scenarios, plays them in campaigns and shrinks those that fail."""
