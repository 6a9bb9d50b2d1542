"""Files that say what is spoken when in a long recording, one module for each format."""
