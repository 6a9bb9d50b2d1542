"""The layers that the pretrained encoders share. They work on packed frames."""
