"""The work of the `transcribe` and `align` commands."""
