"""A build's decoder: a language model of its text, tuned on dev, unless greedy decoding wins."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import numpy as np

from deepspeech_tf.acoustic import BestCheckpoint
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.sets import Sets
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.data.splitting import manifest_of
from deepspeech_tf.decoding.lm.build_lm import (
    BuildLmConfig,
    NgramConfig,
    NoText,
    build_lm,
    read_text,
)
from deepspeech_tf.decoding.lm.lm_file import is_language_model
from deepspeech_tf.decoding.settings import DecoderConfig, SearchConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.evaluation.settings import TuneLmConfig
from deepspeech_tf.evaluation.tune_lm import tune_weights
from deepspeech_tf.storage.cache import digest, stamp_of
from deepspeech_tf.text.settings import TextConfig

log = logging.getLogger(__name__)


def require_text(config: BuildConfig, folder: BuildFolder) -> None:
    """Report now what would stop the language model after hours of training."""
    if "lm_path" in (given := config.given()):
        if idle := given.keys() & {"text_files", *config.given(NgramConfig)}:
            raise UserError(f"--{min(idle)} has no effect with --lm_path: drop one of them.")
        if not config.lm_path and (idle := given.keys() & {"lm_alpha", "lm_beta"}):
            raise UserError(f"--{min(idle)} has no effect with an empty --lm_path: drop it.")
    if config.lm_path and not is_language_model(config.lm_path):
        raise UserError(
            f"--lm_path={config.lm_path} is no language model: give text with --text_files."
        )
    for path in config.text_files:
        if not sum(1 for _ in read_text(_lm_config(config, folder, [path]), TextConfig())):
            raise UserError(f"{path} holds no text: leave it out of --text_files.")


def choose_decoder(
    config: BuildConfig, folder: BuildFolder, sets: Sets, model: BestCheckpoint
) -> DecoderConfig:
    given = config.given(DecoderConfig)
    path = config.lm_path if "lm_path" in given else _build(config, folder, sets, model)
    if not path:
        return DecoderConfig(**config.given(SearchConfig))
    search: dict[str, Any] = config.given(SearchConfig) | {"lm_path": path}
    spec = model.spec
    if given.keys() >= {"lm_alpha", "lm_beta"}:
        return DecoderConfig(**given | search)

    rows = sets.to_score("dev", spec.text).utterances
    dev = digest([(row.audio_hashes, row.text) for row in rows])
    key = model.fingerprint(), dev, identity_of(DecoderConfig(**search))

    def tune() -> np.ndarray:
        decoder = spec.decoder(DecoderConfig(**search))
        flags = TuneLmConfig(
            checkpoint_dir=str(folder.run),
            dev_files=(str(manifest_of("dev", folder.sets)),),
            tune_for="both",
            **search,
        )
        tuning = tune_weights(model, decoder, rows, flags)
        log.info(
            "Dev CER %.1f%% and WER %.1f%% with it, and %.1f%% and %.1f%% without.",
            *(
                100 * e.rate
                for rates in (tuning.rates, tuning.greedy)
                for e in (rates.cer, rates.wer)
            ),
        )
        helps = tuning.rates.is_no_worse_than(tuning.greedy)
        return np.array([tuning.lm_alpha, tuning.lm_beta, helps])

    alpha, beta, helps = folder.cache.array(key, tune).tolist()
    if not helps and not given.keys() & {"lm_path", "lm_alpha", "lm_beta"}:
        log.info("The language model adds errors on the dev set, so the export goes without it.")
        return DecoderConfig(**config.given(SearchConfig))
    return DecoderConfig(**{"lm_alpha": alpha, "lm_beta": beta} | given | search)


def identity_of(decoder: DecoderConfig) -> dict[str, Any]:
    """Its settings, with the content of its language model in place of the path."""
    if not decoder.lm_path:
        return vars(decoder)
    with open(decoder.lm_path, "rb") as file:
        return vars(decoder) | {"lm_path": hashlib.file_digest(file, "sha256").hexdigest()}


def _lm_config(config: BuildConfig, folder: BuildFolder, files: list[str]) -> BuildLmConfig:
    return BuildLmConfig(
        files=tuple(files),
        lm_path=str(folder.work / "language_model.arpa"),
        text_encoding=config.text_encoding,
        placeholders=config.placeholders,
        **config.given(NgramConfig),
    )


def _build(
    config: BuildConfig, folder: BuildFolder, sets: Sets, model: BestCheckpoint
) -> str | None:
    """The language model's path, or None if no text is left for one."""
    spec, train = model.spec, str(manifest_of("train", folder.sets))
    flags = _lm_config(config, folder, [train, *config.text_files])
    held_out = [row.text for name in ("dev", "test") for row in sets[name]]
    sources = [row.text for row in sets["train"]], held_out, [*map(stamp_of, config.text_files)]
    key = digest(vars(flags), sources, spec.text, spec.alphabet.symbols)
    if Path(flags.lm_path).exists() and (key, stamp_of(flags.lm_path)) in folder.cache:
        return flags.lm_path
    try:
        build_lm(flags, spec.text, spec.alphabet, held_out)
    except NoText:
        log.info("Every sentence is in the dev or the test set, so there is no language model.")
        return None
    folder.cache.put((key, stamp_of(flags.lm_path)), is_built=True)
    return flags.lm_path
