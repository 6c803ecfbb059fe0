"""Applying a plan to a process: `board` decides, and the other modules each handle one kind of call."""
