"""The CTC model and its loss."""
