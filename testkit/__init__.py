"""What the tests and the benchmarks share: stand-ins, small models and ways to run the command."""
