"""Running the model over the segments of a recording, and joining what it gives."""
