"""The local server: a page to drop a recording on, and its HTTP API."""
