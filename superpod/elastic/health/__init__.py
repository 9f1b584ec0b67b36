"""What is known about the health of nodes and their NPUs."""
