"""One module for each corpus. Each makes its mixtures in the official layout, and knows where they lie."""
