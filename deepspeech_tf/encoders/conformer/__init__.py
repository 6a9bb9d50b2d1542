"""A Conformer, trained from scratch."""
