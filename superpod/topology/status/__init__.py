"""Builds the parts of a SuperPod's status: its conditions and its fault history."""
