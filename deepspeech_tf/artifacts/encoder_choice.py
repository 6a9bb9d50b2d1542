"""From a command's flags to the encoder that they describe."""

import dataclasses
import logging
import os

from deepspeech_tf.artifacts.pretrained import PretrainedModel, open_pretrained
from deepspeech_tf.config.deep_speech_2 import ConvRnnConfig
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.encoder_flags import OWN_ENCODERS, EncoderFlags
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig, PretrainedSource, Provenance
from deepspeech_tf.config.settings import part
from deepspeech_tf.config.spectral_encoder import FULL_RATE_STRIDES
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.printable import printable

log = logging.getLogger(__name__)


def choose_encoder(config: EncoderFlags, stored: EncoderConfig | None = None) -> EncoderConfig:
    """The hub is not asked about a pretrained model that the `stored` encoder describes already."""
    strides = config.conv_strides or FULL_RATE_STRIDES
    if not config.pretrained:
        return dataclasses.replace(part(OWN_ENCODERS[config.encoder], config), conv_strides=strides)
    if isinstance(stored, PretrainedEncoderConfig) and is_same_source(config, stored.source):
        source, architecture = stored.source, stored.architecture
    else:
        model = open_pretrained(config.pretrained, config.pretrained_language)
        source, architecture = provenance(model, config.pretrained), model.architecture
    announce(source)
    depths = [architecture.tuned_depth] if config.tune_encoder else architecture.frozen_depths
    layers = config.pretrained_layers or [max(round(architecture.layers * d), 1) for d in depths]
    if max(layers) > architecture.layers:
        raise UserError(
            f"--pretrained_layers is out of range: {source.name} has {architecture.layers} layers."
        )
    head = None
    if config.has_recurrent_layers:
        head = dataclasses.replace(part(ConvRnnConfig, config), conv_strides=strides)
    return PretrainedEncoderConfig(
        source, architecture, tuple(sorted({*layers})), head, config.tune_encoder
    )


def provenance(model: PretrainedModel, requested: str) -> Provenance:
    requested = model.name if os.path.isabs(model.name) else requested
    return Provenance(requested, model.name, model.revision, model.licence, model.language)


def is_same_source(config: PretrainedSource, source: Provenance) -> bool:
    given = config.pretrained or ""
    names = {source.requested, f"{source.name}@{source.revision}"}
    is_named = given in names or os.path.realpath(os.path.expanduser(given)) == source.name
    return is_named and config.pretrained_language == source.language


def reopen(source: Provenance) -> PretrainedModel:
    """The model at the very revision that was stored."""
    is_folder = os.path.isabs(source.name)
    name = source.name if is_folder else f"{source.name}@{source.revision}"
    model = open_pretrained(name, source.language)
    if model.revision != source.revision:
        raise UserError(f"The weights in {name} have changed since this run began: restore them.")
    return model


def announce(source: Provenance) -> None:
    line = f"Pretrained model: {source.name}, revision {source.revision}, licence {source.licence}."
    log.info("%s", printable(line))
