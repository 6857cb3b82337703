"""Turns a user's cases, history, labelled table or log into a task that a study can run."""
