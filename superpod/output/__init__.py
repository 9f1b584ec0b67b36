"""Formats things for people: tables, lists in messages, escaped text, and the fabric's picture."""
