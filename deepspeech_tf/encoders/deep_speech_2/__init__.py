"""Deep Speech 2, trained from scratch."""
