"""The doctor's checks. Each yields findings; one that yields no problem, and was not skipped, has passed."""
