"""Pure functions of the results table."""
