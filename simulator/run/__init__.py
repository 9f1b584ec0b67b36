"""Playing a scenario in virtual time."""
