"""Carries out a resize against the API server, safely across crashes."""
