"""Provides what every daemon needs: settings, logs, timers, and the health and metrics server."""
