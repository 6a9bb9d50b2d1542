"""The transcription server."""
