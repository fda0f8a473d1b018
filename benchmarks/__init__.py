"""The benchmark. Run `python -m benchmarks --help` in the repository root."""
