"""The same model and step, built the ways that a user would otherwise build them."""
