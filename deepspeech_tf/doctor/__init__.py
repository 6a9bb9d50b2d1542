"""Finding out whether a machine is ready to train."""
