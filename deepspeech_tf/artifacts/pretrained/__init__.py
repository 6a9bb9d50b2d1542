"""Reading pretrained encoders from the Hugging Face hub or a folder, without TensorFlow."""

from deepspeech_tf.artifacts.pretrained.model import PretrainedModel, open_pretrained

__all__ = ["PretrainedModel", "open_pretrained"]
