"""A finished CTC model from elsewhere, in our terms."""

import collections
import unicodedata

import numpy as np

from deepspeech_tf.artifacts.frozen_weights import Weights
from deepspeech_tf.artifacts.spec import ModelSpec
from deepspeech_tf.encoders.pretrained.published import announce, open_pretrained, provenance
from deepspeech_tf.encoders.pretrained.shape import PretrainedEncoderConfig
from deepspeech_tf.errors import UserError
from deepspeech_tf.loading.frozen_encoder import FrozenEncoder
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import is_tag
from deepspeech_tf.text.settings import TextConfig


def import_model(name: str, language: str | None) -> tuple[ModelSpec, Weights]:
    model = open_pretrained(name, language)
    source, depth = provenance(model, name), model.architecture.layers
    announce(source)
    symbols, kernel, bias = model.ctc_head()
    _require_letters(name, symbols)
    # A vocabulary of capitals alone says nothing about case. Text here is otherwise lower-case.
    letters, small = "".join(symbols), [symbol.lower() for symbol in symbols]
    if letters.isupper() and len({*small}) == len(small) and len("".join(small)) == len(letters):
        symbols, letters = tuple(small), "".join(small)
    text = TextConfig(
        text_casing="lower" if letters == letters.lower() else "keep",
        kept_punctuation="".join(
            mark
            for mark in dict.fromkeys(letters)
            if unicodedata.category(mark)[0] == "P" and mark != "'"
        ),
    )
    encoder = PretrainedEncoderConfig(
        source, model.architecture, (depth,), None, is_tuned=True, standardizes=False
    )
    if len(bias) > len(symbols) + 1:
        # In silence, the real blank scores far above a row that was never a target.
        silence = np.zeros(encoder.audio_sample_rate, np.float32)
        [states] = FrozenEncoder(encoder, model.weights(depth), "float32")([silence])
        scores = states.mean(axis=0) @ kernel + bias
        kept = [*range(len(symbols)), len(symbols) + scores[len(symbols) :].argmax()]
        kernel, bias = kernel.take(kept, axis=1), bias[kept]
    head = {"head_text/kernel": kernel, "head_text/bias": bias}
    weights = collections.ChainMap(head, model.weights(depth))  # type: ignore[arg-type]
    return ModelSpec(encoder, text, Alphabet(tuple(symbols))), weights


def _require_letters(name: str, symbols: tuple[str, ...]) -> None:
    """Digraphs are letters. Phonemes and subwords, which come without a space, and tags are not."""
    has_words = " " in symbols and "\u2581" not in "".join(symbols)
    for symbol in symbols:
        if len(symbol) != 1 and not (
            has_words and symbol.split() == [symbol] and not is_tag(symbol)
        ):
            raise UserError(
                f"{name} has labels that are not letters, such as {symbol!r}, and only models that "
                "spell letter by letter can be imported. Train a head on it with "
                "`train --pretrained`."
            )
