"""Formats text for people: tables, lists in messages, and escaped text from outside."""
