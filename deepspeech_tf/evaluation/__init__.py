"""Scoring a checkpoint on a corpus, and reporting its errors."""
