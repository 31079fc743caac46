"""Separating recordings of any length: `Separator`, its two pipelines, and their stages."""
