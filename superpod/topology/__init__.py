"""Models SuperPod membership and fabric health, and plans the controller's writes.

Everything here is a pure function of what the caches hold.
"""
