"""Placing text in long audio: `segment` and `align`."""
