"""Placing a known text in the model's output, in time and memory that grow linearly."""

from deepspeech_tf.decoding.alignment.forced import Alignment, align
from deepspeech_tf.decoding.alignment.viterbi import forced_path

__all__ = ["Alignment", "align", "forced_path"]
