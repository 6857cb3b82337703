"""From a study to its calls: what is missing, what it costs, and in which order it runs."""
