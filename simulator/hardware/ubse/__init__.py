"""A fake UBS Engine: the daemon's side of the socket, answering from a fabric."""
