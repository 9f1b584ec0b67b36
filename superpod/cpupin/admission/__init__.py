"""This package is the webhook, which gives a pinned guest its core request and its sidecar."""
