"""Metrics, result tables and paired comparisons."""
