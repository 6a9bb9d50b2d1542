"""The shapes of the pretrained encoders, which can be read without TensorFlow."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from deepspeech_tf.config.architectures.base import Architecture, require
from deepspeech_tf.config.architectures.w2v_bert import W2vBert
from deepspeech_tf.config.architectures.wav2vec2 import Wav2Vec2
from deepspeech_tf.config.architectures.whisper import Whisper
from deepspeech_tf.errors import UserError

__all__ = ["Architecture", "architecture_from_hub", "architecture_from_json"]

_FAMILIES: tuple[type[Architecture], ...] = (W2vBert, Wav2Vec2, Whisper)
_UPGRADE = "Upgrade deepspeech-tf to open it."


def architecture_from_hub(
    name: str, config: Mapping[str, Any], preprocessor: Mapping[str, Any]
) -> Architecture:
    """From the contents of model `name`'s config.json and preprocessor_config.json."""
    families = {model_type: family for family in _FAMILIES for model_type in family.model_types}
    family = families.get(str(config.get("model_type")))
    if family is None:
        raise UserError(
            f"{name} has the model_type {config.get('model_type')!r}, which is not supported. "
            f"Choose a model of type {', '.join(families)}, such as facebook/w2v-bert-2.0."
        )
    try:
        require(config, auto_map=None, quantization_config=None)
        return family.from_hub(config, preprocessor)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Cannot use {name}: {error}. Choose another model, such as facebook/w2v-bert-2.0."
        ) from error


def architecture_from_json(saved: Mapping[str, Any]) -> Architecture:
    """The inverse of `Architecture.to_json`."""
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()}
    name = fields.pop("family", None)
    family = next((family for family in _FAMILIES if family.family == name), None)
    if family is None:
        raise UserError(f"The stored encoder is of the unknown family {name!r}. {_UPGRADE}")
    if unknown := fields.keys() - {field.name for field in dataclasses.fields(family)}:
        raise UserError(f"The stored encoder has the unknown setting {min(unknown)!r}. {_UPGRADE}")
    try:
        return family(**fields)
    except (ValueError, TypeError) as error:
        raise UserError(
            f"The stored encoder's settings are damaged: {error}. Restore them from a copy."
        ) from error
