"""The one diagnosis of a gang that waits, for `why`, `doctor` and the page."""
