"""Layers that encoders are made of."""
