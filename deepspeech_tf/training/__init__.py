"""The training loop and its parts."""

from deepspeech_tf.startup import import_tensorflow_quietly

import_tensorflow_quietly()
