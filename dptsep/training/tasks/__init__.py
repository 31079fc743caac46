"""What a model is trained for. Each task has its own loss and validation; the trainer is shared."""
