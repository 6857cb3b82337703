"""Models run here, through transformers. Importing its modules loads torch."""
