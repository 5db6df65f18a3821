"""The voters of benchmarks/honesty.py, and its tables."""
