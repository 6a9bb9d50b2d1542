"""N-gram language models: building them, reading them and scoring text with them."""
