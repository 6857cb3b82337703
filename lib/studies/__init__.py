"""Everything that makes calls: the study itself, and the questions that are built from it."""
