"""The search itself. It has no I/O, and knows of the world only what the trials report."""
