"""The work of the `transcribe`, `segment` and `align` commands."""
