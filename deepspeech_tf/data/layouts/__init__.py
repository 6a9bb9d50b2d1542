"""One reader for each way that corpora are laid out. Each yields a row or a rejection per entry."""
