"""The tiers above the SuperPod: the groups that Node labels put SuperPods in."""
