"""The demo: a small synthetic corpus, and one run of the whole tool on it."""
