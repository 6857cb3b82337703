"""What the other sub-packages share: designs, calls, the results table, messages and secrets."""
