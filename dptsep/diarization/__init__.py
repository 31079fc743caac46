"""Who spoke when, from arrays: activity, clustering and assignment. Nothing here runs a network."""
