"""From waveforms to features. The data loader and the export run the same code."""
