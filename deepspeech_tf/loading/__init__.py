"""The data loader: from the batch plan to tensors."""

from deepspeech_tf.startup import import_tensorflow_quietly

import_tensorflow_quietly()
