"""Train Deep Speech 2 speech recognisers with TensorFlow 2.

The names below are the whole public API. Each loads on first use, so importing is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from deepspeech_tf.config.decoding import DecoderConfig
    from deepspeech_tf.config.evaluation import EvaluateConfig
    from deepspeech_tf.config.training import TrainConfig
    from deepspeech_tf.decoding.transcript import Transcript, Word
    from deepspeech_tf.errors import TrainingStopped, UserError
    from deepspeech_tf.evaluation.evaluate import evaluate
    from deepspeech_tf.exporting.export import export
    from deepspeech_tf.inference.recognizer import Recognizer
    from deepspeech_tf.training.train import train

__all__ = [
    "DecoderConfig",
    "EvaluateConfig",
    "Recognizer",
    "TrainConfig",
    "TrainingStopped",
    "Transcript",
    "UserError",
    "Word",
    "evaluate",
    "export",
    "train",
]

_HOMES = {
    "DecoderConfig": "config.decoding",
    "EvaluateConfig": "config.evaluation",
    "Recognizer": "inference.recognizer",
    "TrainConfig": "config.training",
    "TrainingStopped": "errors",
    "Transcript": "decoding.transcript",
    "UserError": "errors",
    "Word": "decoding.transcript",
    "evaluate": "evaluation.evaluate",
    "export": "exporting.export",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
