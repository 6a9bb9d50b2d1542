"""A pretrained model. Only its data is read: no code of its repository is ever run."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from deepspeech_tf.artifacts.pretrained import w2v_bert, wav2vec2, whisper
from deepspeech_tf.artifacts.pretrained.mapping import LazyWeights, Sources, dense
from deepspeech_tf.artifacts.pretrained.repository import (
    CONFIG_FILE,
    Repository,
    open_repository,
    read_json,
)
from deepspeech_tf.artifacts.pretrained.tensors import Tensors
from deepspeech_tf.artifacts.pretrained.vocabulary import read_vocabulary
from deepspeech_tf.config.architectures import architecture_from_hub
from deepspeech_tf.errors import UserError

_SOURCES: dict[str, Callable[[Any, int, Tensors], Sources]] = {
    "w2v_bert": w2v_bert.sources,
    "wav2vec2": wav2vec2.sources,
    "whisper": whisper.sources,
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
            self.name, self._config, preprocessor.get("feature_extractor", preprocessor)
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

    def weights(self, depth: int) -> Mapping[str, np.ndarray]:
        """The float32 weights of the stem and the first `depth` layers, read one at a time."""
        if not 1 <= depth <= self.architecture.layers:
            raise UserError(
                f"{self.name} has no layer {depth}. Choose from 1 to {self.architecture.layers}."
            )
        sources = _SOURCES[self.architecture.family](self.architecture, depth, self._tensors)
        return LazyWeights(self._tensors, sources)

    def ctc_head(self) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
        """The symbols, kernel [width, symbols + blanks] and bias of a finished model.

        Whatever may be the blank is last, the word separator is a space, and other special tokens
        are dropped.
        """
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
