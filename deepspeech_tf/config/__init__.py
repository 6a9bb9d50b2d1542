"""Settings, each declared once as a field of a frozen dataclass."""
