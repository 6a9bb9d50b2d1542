"""The transcription part of OpenAI's Realtime API, over a WebSocket."""
