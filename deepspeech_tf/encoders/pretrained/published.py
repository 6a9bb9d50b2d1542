"""A pretrained model. Only its data is read: no code of its repository is ever run."""

import functools
import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from deepspeech_tf.encoders import ENCODERS, FAMILIES
from deepspeech_tf.encoders.pretrained.architecture import architecture_from_hub
from deepspeech_tf.encoders.pretrained.repository import (
    CONFIG_FILE,
    Repository,
    damaged,
    open_repository,
    read_json,
)
from deepspeech_tf.encoders.pretrained.shape import PretrainedSource
from deepspeech_tf.encoders.pretrained.tensors import WEIGHT_FILES, Tensors
from deepspeech_tf.encoders.pretrained.weights import LazyWeights, dense
from deepspeech_tf.errors import UserError, printable
from deepspeech_tf.model.encoder_config import Provenance

log = logging.getLogger(__name__)

# Training reads the encoder's own layers, so only an import needs these.
_ABOVE_THE_ENCODER = ("add_adapter", "use_intermediate_ffn_before_adapter")
_DEFAULT_TOKENS = {
    "pad_token": "<pad>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "unk_token": "<unk>",
    "word_delimiter_token": "|",
}


class PretrainedModel:
    def __init__(self, repository: Repository, language: str | None) -> None:
        self._repository = repository
        self.name, self.language = repository.name, language
        self._config = read_json(repository.fetch(CONFIG_FILE))
        preprocessor = read_json(
            repository.find("preprocessor_config.json", "processor_config.json")
        )
        self.architecture = architecture_from_hub(
            self.name, self._config, preprocessor.get("feature_extractor", preprocessor), FAMILIES
        )
        if language is not None and not self._config.get("adapter_attn_dim"):
            raise UserError(f"{self.name} has no adapters for languages. Leave the language out.")

    @functools.cached_property
    def revision(self) -> str:
        """The commit, or for a folder a digest of the weights. The commit covers every language."""
        return self._repository.commit or self._tensors.digest()

    @functools.cached_property
    def licence(self) -> str:
        """As the model card states it, or "unknown"."""
        import yaml
        from huggingface_hub import metadata_load

        try:
            card = self._repository.find("README.md")
            metadata = (card and metadata_load(card)) or {}
        except (UserError, OSError, ValueError, yaml.YAMLError):
            return "unknown"  # A card that is out of reach must not keep a cached model closed.
        licence = metadata.get("license_name") or metadata.get("license") or "unknown"
        return ", ".join(map(str, licence)) if isinstance(licence, list) else str(licence)

    def download_size(self) -> int | None:
        """The bytes of weights that are not on disk yet, or None if that is unknown."""
        return self._repository.download_size(*WEIGHT_FILES)

    def weights(self, depth: int) -> Mapping[str, np.ndarray]:
        """The float32 weights of the stem and the first `depth` layers, read one at a time."""
        if not 1 <= depth <= self.architecture.layers:
            raise UserError(
                f"{self.name} has no layer {depth}. Choose from 1 to {self.architecture.layers}."
            )
        sources = ENCODERS[self.architecture.name].load("weights", "sources")
        return LazyWeights(self._tensors, sources(self.architecture, depth, self._tensors))

    def ctc_head(self) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """The symbols, kernel [width, symbols + blanks] and bias of a finished model.

        Whatever may be the blank is last, the word separator is a space, and other special tokens
        are dropped.
        """
        if on_top := next(filter(self._config.get, _ABOVE_THE_ENCODER), None):
            raise UserError(
                f'{self.name} has "{on_top}": true, so layers that are not implemented here lie '
                "between its encoder and its CTC head. Train a new head with `train --pretrained`."
            )
        # The stated class settles most cases without the weights' download.
        kinds = self._config.get("architectures") or ["ForCTC"]
        if "ForCTC" not in str(kinds) or "lm_head.weight" not in self._tensors:
            raise UserError(
                f"{self.name} has no CTC head, so it cannot transcribe as it is. Train one with "
                "`train --pretrained`, or choose a finished model such as "
                "facebook/wav2vec2-base-960h."
            )
        classes = self._tensors.shape("lm_head.weight")[0]
        head = LazyWeights(
            self._tensors, dense("head", "lm_head", self.architecture.width, classes)
        )
        symbols, blanks = read_vocabulary(self._repository, self.language, classes)
        order = [*symbols.values(), *blanks]
        return tuple(symbols), head["head/kernel"].take(order, axis=1), head["head/bias"][order]

    @functools.cached_property
    def _tensors(self) -> Tensors:
        return Tensors(self._repository, self.language)


def open_pretrained(name: str, language: str | None = None) -> PretrainedModel:
    """Open a folder or HUB_NAME[@REVISION], fetching only small files.

    `language` chooses one of MMS's adapters, with its head and vocabulary.
    """
    return PretrainedModel(open_repository(str(name)), language)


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


def read_vocabulary(
    repository: Repository, language: str | None, classes: int
) -> tuple[dict[str, int], list[int]]:
    """The row of the model's head for each symbol that is printed, and the rows of the blank.

    There are two if the files cannot tell. fairseq's blank is <s> in row 0, and a converted model
    may keep those names, with any pad_token_id. So may one that transformers trained on <pad>.
    """
    path = repository.fetch("vocab.json")
    vocabulary = read_json(path)
    settings = read_json(repository.find("tokenizer_config.json"))
    if any(isinstance(value, dict) for value in vocabulary.values()):
        language = language or settings.get("target_lang")
        if language not in vocabulary:
            raise UserError(
                f"{repository.name} has a vocabulary for each of {len(vocabulary)} languages. "
                f"Choose one by its code, such as {', '.join(sorted(vocabulary)[:3])}."
            )
        vocabulary = vocabulary[language]
    if not isinstance(vocabulary, dict) or any(type(row) is not int for row in vocabulary.values()):
        raise damaged(path, "It must give each symbol a number.")

    # Tokens that were added to the vocabulary later are listed only in the settings.
    added = settings.get("added_tokens_decoder", {})
    rows = {_text(token): int(row) for row, token in added.items()} | vocabulary
    if _text(settings.get("pad_token")) not in rows:  # An older tokenizer has two more files.
        settings |= read_json(repository.find("special_tokens_map.json"))
        rows = read_json(repository.find("added_tokens.json")) | rows
    if any(type(row) is not int for row in rows.values()):
        raise damaged(repository.fetch("added_tokens.json"), "It must give each symbol a number.")
    tokens = {key: _text(settings.get(key) or token) for key, token in _DEFAULT_TOKENS.items()}
    separator = tokens.pop("word_delimiter_token")
    special = {*tokens.values(), *(_text(t) for t in added.values() if t.get("special"))}
    special |= {"<s>", "<pad>"}
    blank = rows.get(tokens["pad_token"], -1)
    if not 0 <= blank < classes:
        raise UserError(
            f"{repository.name} has no output for its blank, {tokens['pad_token']}. Check "
            "vocab.json, and pad_token in tokenizer_config.json."
        )

    symbols: dict[str, int] = {}
    for token, row in sorted(rows.items(), key=lambda item: item[1]):
        if token in special and token != separator:
            continue
        symbol = token.lower() if settings.get("do_lower_case") else token
        symbol = " " if token == separator else symbol
        if not 0 <= row < classes or symbol in symbols:
            raise UserError(
                f"In {path}, {token!r} is not exactly one of the model's {classes} outputs. "
                "Check that the vocabulary and the weights are of the same model."
            )
        symbols[symbol] = row
    return symbols, [blank, 0] if blank and rows.get("<s>") == 0 else [blank]


def _text(token: Any) -> str:
    """A token is stored as its text, or as an object that holds it."""
    return token["content"] if isinstance(token, dict) else token
