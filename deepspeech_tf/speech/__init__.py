"""Where there is speech in a recording, whose it is, and where to cut it."""
