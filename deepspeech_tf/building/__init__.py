"""`build`: from a corpus to a scored export, through the functions of the other commands."""
