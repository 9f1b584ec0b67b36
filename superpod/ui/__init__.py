"""Serves `superpod ui`, a live and read-only page of what `status` and `doctor` work out."""
