"""Transcribing with an export."""
