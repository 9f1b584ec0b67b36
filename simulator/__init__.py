"""Runs and breaks SuperPods without the hardware."""
