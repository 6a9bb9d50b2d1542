"""The transcription server. It needs the `serve` extra."""
