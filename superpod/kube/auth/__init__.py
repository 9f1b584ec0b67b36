"""Finds the credentials for the API server by kubectl's rules, and keeps them fresh."""
