"""Requests, workloads, the HTTP client and its statistics."""
