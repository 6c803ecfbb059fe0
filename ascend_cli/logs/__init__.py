"""Finding the root cause in logs: one pass finds the lines that matter, and then they are weighed."""
