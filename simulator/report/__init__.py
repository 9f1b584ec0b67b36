"""Shows the result of a run, on the terminal or as one self-contained HTML page."""
