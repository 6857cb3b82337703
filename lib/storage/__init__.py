"""Results on disk, and the table they become."""
