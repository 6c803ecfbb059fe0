"""Benchmarks. Each prints a Markdown table."""
