"""The benchmarks behind a model card: simulated conditions and conversations, and tables of their results."""
