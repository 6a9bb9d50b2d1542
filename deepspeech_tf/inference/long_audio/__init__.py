"""Cutting a recording of any length for the model, and joining what it gives."""
