"""Plans the writes that bring one SuperPod and its HyperNode up to date."""
