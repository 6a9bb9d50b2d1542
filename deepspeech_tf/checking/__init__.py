"""The `check` command: what a corpus holds, and what is wrong or suspect in it."""
