"""What the pretrained encoders share."""
