"""From waveforms to features. Training and the export both run this code."""
