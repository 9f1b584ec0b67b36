"""Decides which SuperPod each Node belongs to."""
