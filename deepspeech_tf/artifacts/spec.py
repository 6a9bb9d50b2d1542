"""What a model is, apart from its weights. Checkpoints and exports both carry it."""

import base64
import dataclasses
from typing import Any

from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.encoder_flags import OWN_ENCODERS
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.config.pretrained import PretrainedEncoderConfig
from deepspeech_tf.config.settings import known_fields
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.subwords import Subwords, subwords_of
from deepspeech_tf.text.tokenizer import Tokenizer

_ENCODERS: dict[str, Any] = {**OWN_ENCODERS, "pretrained": PretrainedEncoderConfig}


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    model: EncoderConfig
    text: TextConfig
    alphabet: Tokenizer
    phonemes: Alphabet = dataclasses.field(default_factory=lambda: Alphabet(()))

    def alphabet_of(self, labels: str) -> Tokenizer:
        return self.phonemes if labels == "phonemes" else self.alphabet

    @property
    def classes(self) -> dict[str, int]:
        return {"characters": self.alphabet.num_classes, "phonemes": self.phonemes.num_classes}

    def as_flags(self) -> dict[str, Any]:
        return (
            self.model.as_flags() | self.text.as_flags() | {"subwords": subwords_of(self.alphabet)}
        )

    def to_json(self) -> dict[str, Any]:
        stored = {
            **self.model.to_json(),
            "text": dataclasses.asdict(self.text),
            "alphabet": list(self.alphabet.symbols),
            "phonemes": list(self.phonemes.symbols),
        }
        if isinstance(self.alphabet, Subwords):
            model = base64.b64encode(self.alphabet.model).decode()
            stored["subwords"] = {"model": model, "most": self.alphabet.most}
        return stored

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "ModelSpec":
        saved = dict(saved)
        encoder = saved.pop("encoder")
        if encoder not in _ENCODERS:
            raise UserError(f"This release lacks the encoder {encoder!r}: upgrade deepspeech-tf.")
        tokenizer: Tokenizer = Alphabet(tuple(saved["alphabet"]))
        if learnt := known_fields(saved.pop("subwords", {}), Subwords):
            model = base64.b64decode(learnt["model"], validate=True)
            tokenizer = Subwords(tokenizer.symbols, model, learnt["most"])
        known_fields(saved, cls)
        return cls(
            _ENCODERS[encoder].from_json(saved["model"]),
            TextConfig.from_json(saved["text"]),
            tokenizer,
            Alphabet(tuple(saved["phonemes"])),
        )
