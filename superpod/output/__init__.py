"""Text for people: tables, lists in messages, and escaping of text from outside."""
