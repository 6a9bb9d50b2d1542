"""Transcripts: normalising, labelling and scoring."""
