"""The devices and hosts of a run, and what ends it from outside."""

from deepspeech_tf.startup import import_tensorflow_quietly

import_tensorflow_quietly()
