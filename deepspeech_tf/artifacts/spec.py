"""What a model is, apart from its weights. Checkpoints and exports both carry it."""

import base64
import dataclasses
from typing import Any

from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.encoders import encoder_from_json
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.settings import known_fields
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.subwords import Subwords, subwords_of
from deepspeech_tf.text.tokenizer import Tokenizer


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

    def decoder(self, config: DecoderConfig) -> Decoder:
        return Decoder(self.alphabet, self.model.frame_seconds, config, self.text)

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
        encoder = encoder_from_json(saved.pop("encoder"), saved["model"])
        tokenizer: Tokenizer = Alphabet(tuple(saved["alphabet"]))
        if learnt := known_fields(saved.pop("subwords", {}), Subwords):
            model = base64.b64decode(learnt["model"], validate=True)
            tokenizer = Subwords(tokenizer.symbols, model, learnt["most"])
        known_fields(saved, cls)
        return cls(
            encoder,
            TextConfig.from_json(saved["text"]),
            tokenizer,
            Alphabet(tuple(saved["phonemes"])),
        )
