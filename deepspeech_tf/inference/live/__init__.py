"""Transcribing audio that is still arriving."""
