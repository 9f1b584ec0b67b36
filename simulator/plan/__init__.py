"""Plays the same faults and Jobs under each policy, and counts where the NPU-hours go."""
