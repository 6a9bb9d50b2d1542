"""wav2vec2, XLS-R, MMS and HuBERT."""
