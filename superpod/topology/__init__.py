"""Models SuperPod membership and fabric health.

Everything here is a pure function of what the caches hold.
"""
