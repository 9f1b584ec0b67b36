"""Membership, fabric health and the plan: pure functions of what the caches hold."""
