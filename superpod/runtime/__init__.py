"""What every daemon needs: settings, logging, timing and the health and metrics server."""
