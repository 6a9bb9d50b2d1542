"""The layers of the Conformer and the pretrained encoders. They work on packed frames."""
