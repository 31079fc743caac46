"""Data directories, corpora and mixing."""
