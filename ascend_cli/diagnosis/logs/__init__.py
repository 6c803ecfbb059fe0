"""Finding the root cause in logs: one pass finds the lines that matter, then they are weighed."""
