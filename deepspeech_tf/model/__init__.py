"""The CTC model and its loss."""

from deepspeech_tf.startup import import_tensorflow_quietly

import_tensorflow_quietly()
