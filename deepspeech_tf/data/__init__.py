"""Corpora: audio, layouts, checks and the batch plan."""
