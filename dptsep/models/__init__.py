"""The networks and their configs: torch only, no input or output."""
