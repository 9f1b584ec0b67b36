"""Models UBS Engine: it is the daemon's side of the socket, and answers from a fabric."""
