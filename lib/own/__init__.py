"""The flip test on a user's own table, agent or log."""
