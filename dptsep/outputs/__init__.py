"""The names of result files, and one writer for each format."""
