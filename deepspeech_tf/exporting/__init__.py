"""From a checkpoint to a model to serve."""
