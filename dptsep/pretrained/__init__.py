"""Model folders, peers' checkpoints and the bundled weights."""
