"""Whether a setting is the one given, the stored run's, --init_from's, or the corpus's to decide.

`run_config` settles the flags. `Origins` settles the parts of the model, as the corpus is read.
"""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from deepspeech_tf.artifacts import checkpoints, run_folder
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.data.spelling import Spelling, choose_spelling, restated_spelling
from deepspeech_tf.encoders import OWN_ENCODERS, EncoderFlags
from deepspeech_tf.encoders.pretrained import published
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.augmentation import AugmentationConfig
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.model.settings import FULL_RATE_STRIDES, ConvRnnConfig
from deepspeech_tf.settings import given_settings, known_fields, part, settings_of, shown
from deepspeech_tf.text.subwords import Subwords, subwords_of
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed
from deepspeech_tf.training.settings import PER_HOST, OptimizerConfig, TrainConfig

log = logging.getLogger(__name__)

_CHOSEN_IF_EMPTY = ("conv_strides", "pretrained_layers")
_SETTINGS = {setting.name: setting for setting in settings_of(TrainConfig)}
# What --init_from hands on beside its model. The three left out belong to one corpus or one run.
_RECIPE = {
    *(each.name for group in (OptimizerConfig, AugmentationConfig) for each in settings_of(group)),
    *("best_metric", "dropout_rate", "encoder_dropout_rate", "weight_drop_rate"),
    "share_letter_parts",
} - {"noise_dir", "decay_steps", "head_only_steps"}


def write_config(folder: Path, config: TrainConfig, spec: ModelSpec) -> None:
    """Paths are stored absolute, so that the run resumes from any folder."""
    saved = dataclasses.asdict(config) | spec.as_flags()
    for name, value in saved.items():
        if value and _SETTINGS[name].rule.is_path:
            is_list = _SETTINGS[name].is_list
            saved[name] = [*map(os.path.abspath, value)] if is_list else os.path.abspath(value)
    run_folder.write_settings(folder, saved)


def run_config(**given: Any) -> TrainConfig:
    """The config of `given` settings. The others are the stored run's, else --init_from's."""
    folder = Path(_SETTINGS["checkpoint_dir"].clean(given.get("checkpoint_dir")))
    if checkpoints.checkpoint_paths(folder) or not given.get("train_files"):
        stored = read_config(folder) | _model_settings(folder)
        return _inheriting(stored, given, "the stored run")
    if not given.get("init_from"):
        return TrainConfig(**given)
    stored = _model_settings(given["init_from"])
    if "extra_heads" in stored and not given.get("lexicon_path"):
        stored["extra_heads"] = [h for h in stored["extra_heads"] if not h.startswith("phonemes")]
    if stored.get("text_casing") == "lower":  # The new text may turn out to be Turkish.
        del stored["text_casing"]
    if given.get("alphabet_config_path"):  # The new alphabet says how its language is spelt.
        stored |= {"text_casing": None, "kept_punctuation": ""}
    if given.get("pretrained", stored.get("pretrained")) != stored.get("pretrained"):
        stored.pop("pretrained_layers", None)  # Another encoder has other layers.
    if given.get("tune_encoder") and stored.get("pretrained_layers"):
        stored |= _lower_layers_kept_frozen(given)
    try:
        config = _inheriting(stored, given, "--init_from")
    except UserError as clash:
        config = TrainConfig(**given)
        log.warning("The settings of --init_from clash with those given, and are left: %s", clash)
    return _with_source_recipe(config, Path(config.init_from or ""))


def _lower_layers_kept_frozen(given: dict[str, Any]) -> dict[str, int]:
    """A frozen run may read more layers than a GPU can tune. The top ones are tuned then."""
    spec = checkpoints.read_spec(given["init_from"])
    model = spec.model if spec else None
    if not isinstance(model, PretrainedEncoderConfig) or given.get("pretrained_layers"):
        return {}
    tuned = round(model.architecture.layers * model.architecture.tuned_depth)
    lower = model.pretrained_depth - tuned
    return {"frozen_layers": 1 + lower} if model.is_cached and lower > 0 else {}


def _with_source_recipe(config: TrainConfig, source: Path) -> TrainConfig:
    """Add the source's recipe, but for what was given and what would be refused or do nothing."""
    stored, given = (
        read_config(source.parent if source.is_file() else source),
        given_settings(config),
    )
    optimizers = {stored.get("optimizer"), config.optimizer}
    if "optimizer" in given and optimizers != {"adam", "adamw"} and len(optimizers) > 1:
        stored.pop("learning_rate", None)  # A rate that suits SGD would wreck Adam.
    kept: dict[str, Any] = {}
    for name in sorted(_RECIPE & stored.keys() - given.keys()):
        with contextlib.suppress(UserError):
            if (value := _SETTINGS[name].clean(stored[name])) != _SETTINGS[name].default:
                config = TrainConfig(**given, **kept, **{name: value})
                kept[name] = value
    kept = {name: value for name, value in kept.items() if not _SETTINGS[name].unmet_need(config)}
    return _inheriting(kept, given, "--init_from's recipe")


def _inheriting(stored: dict[str, Any], given: dict[str, Any], source: str) -> TrainConfig:
    given = {name: value for name, value in given.items() if value or name not in _CHOSEN_IF_EMPTY}
    overridden = {*given, *(_SETTINGS[name].rule.replaces for name in given), *PER_HOST}
    cleaned = {k: _SETTINGS[k].clean(value) for k, value in stored.items() if k not in overridden}
    kept = {name: value for name, value in cleaned.items() if value != _SETTINGS[name].default}
    config = TrainConfig(**kept, **given)
    if kept:
        log.info("From %s: %s", source, " ".join(f"--{k}={shown(v)}" for k, v in kept.items()))
    return config


def _model_settings(folder: str | Path) -> dict[str, Any]:
    spec = checkpoints.read_spec(folder)
    # The model holds its replacements, so their file may since have changed or gone.
    return spec.as_flags() | {"replacements_path": None} if spec else {}


def read_config(folder: Path) -> dict[str, Any]:
    """The settings of the run's latest start, or none."""
    return dict(known_fields(run_folder.read_settings(folder), TrainConfig))


@dataclasses.dataclass(frozen=True)
class Origins:
    """`saved` is the model that is being resumed, and `source` that of --init_from."""

    config: TrainConfig
    saved: ModelSpec | None = None
    source: ModelSpec | None = None

    @property
    def earlier(self) -> ModelSpec | None:
        return self.saved or self.source

    def spelling(self, texts: Iterable[str]) -> Spelling:
        if self.saved:
            return restated_spelling(self.config, self.saved.text)
        return choose_spelling(self.config, texts, self.source.text if self.source else None)

    def encoder(self) -> EncoderConfig:
        return choose_encoder(self.config, self.earlier.model if self.earlier else None)

    def subwords(self, texts: list[str], most: int) -> Tokenizer:
        theirs = self.earlier.alphabet if self.earlier else None
        if theirs and subwords_of(theirs) == most and not any(map(theirs.unknown, texts)):
            return theirs
        return Subwords.learn(texts, most)

    def alphabet(self, corpus: Corpus) -> Tokenizer:
        """A run keeps its letters, so losing the only clip with one of them does not end it."""
        theirs = self.saved.alphabet if self.saved else None
        is_chosen = self.config.alphabet_config_path or self.config.subwords
        if is_chosen or not theirs or subwords_of(theirs):
            return corpus.subwords or corpus.alphabet
        has_more = any(theirs.unknown(row.text) for row in corpus.utterances)
        return corpus.alphabet if has_more else theirs

    def at_frame_rate(self, encoder: EncoderConfig, corpus: Corpus) -> EncoderConfig:
        """A new model has half the frames, if that loses no row and leaves two for each label.

        With fewer blanks to place, CTC finds its first alignments sooner.
        """
        if self.earlier or self.config.conv_strides or not (halved := encoder.at_half_rate()):
            return encoder
        tokenizer, spare = self.alphabet(corpus), 0
        for row in corpus.utterances:
            frames = halved.output_frames(round((row.duration or 0) * halved.audio_sample_rate))
            if (needed := frames_needed(tokenizer.encode(row.text))) > frames:
                return encoder
            spare += frames - 2 * needed
        if spare < 0:
            return encoder
        log.info(
            "This corpus has room for %g frames a second: --conv_strides=2,2.",
            1 / halved.frame_seconds,
        )
        return halved


def choose_encoder(config: EncoderFlags, stored: EncoderConfig | None = None) -> EncoderConfig:
    """The hub is not asked about a pretrained model that the `stored` encoder describes already."""
    strides = config.conv_strides or FULL_RATE_STRIDES
    if not config.pretrained:
        return dataclasses.replace(part(OWN_ENCODERS[config.encoder], config), conv_strides=strides)
    if isinstance(stored, PretrainedEncoderConfig) and published.is_same_source(
        config, stored.source
    ):
        source, architecture = stored.source, stored.architecture
    else:
        model = published.open_pretrained(config.pretrained, config.pretrained_language)
        source, architecture = published.provenance(model, config.pretrained), model.architecture
    published.announce(source)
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
