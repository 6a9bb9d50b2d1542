"""Checkpoints and exports: the only code that knows what is on disk."""
