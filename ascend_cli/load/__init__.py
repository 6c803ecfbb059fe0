"""Sending load to a server, judging what happens, and keeping the evidence."""
