"""Whether a server gives right answers: against a reference, against itself, and on data sets."""
