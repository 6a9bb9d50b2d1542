"""The `split` command: train, dev and test sets from one corpus."""
