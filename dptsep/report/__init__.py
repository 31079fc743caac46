"""HTML pages that need no network: players, spectrograms, who spoke when, and scores."""
