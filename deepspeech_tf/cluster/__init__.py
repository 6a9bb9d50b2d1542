"""The devices and hosts of a run, and what ends it from outside."""
