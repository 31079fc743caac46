"""Mixing on the fly: mixture specs are sampled on the host, and whole batches are rendered on any device."""
