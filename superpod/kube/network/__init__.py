"""Opens HTTP connections as kubectl does, with its rules for proxies and TLS."""
