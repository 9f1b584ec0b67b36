"""Models a Kubernetes cluster in memory: its API server, its Nodes, our daemons and Volcano."""
