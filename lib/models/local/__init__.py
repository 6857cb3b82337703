"""Models run here, through transformers. Importing any of its modules but `threads` loads torch."""
