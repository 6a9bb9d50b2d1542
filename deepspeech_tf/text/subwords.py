"""The tokenizer whose labels are learnt: SentencePiece's BPE pieces of words, and the space."""

import collections
import functools
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from deepspeech_tf.errors import UserError
from deepspeech_tf.text.tokenizer import Tokenizer

_MOST_WORDS = 2_000_000
_LONGEST_PIECE = 8
_UNLISTED = 1  # SentencePiece's first id stands for what it cannot spell, and is no label.


@dataclass(frozen=True)
class Subwords(Tokenizer):
    """No piece holds a space, so words end at one label, as they do with an alphabet."""

    symbols: tuple[str, ...]
    model: bytes
    most: int
    """The count of labels that was asked for. A small text gives fewer."""

    @classmethod
    def learn(cls, texts: Iterable[str], most: int) -> "Subwords":
        import sentencepiece

        counts: collections.Counter[str] = collections.Counter()
        spaces: list[str] = []
        for text in texts:
            counts.update(words := text.split())
            spaces = [" "] if len(words) > 1 else spaces
        characters = {*"".join(counts)}
        if most <= len(characters) + len(spaces):
            raise UserError(
                f"--subwords={most} leaves no room beside the text's "
                f"{len(characters) + len(spaces)} characters: raise it, or drop it."
            )
        share = min(_MOST_WORDS / counts.total(), 1)
        sample = (word for word in sorted(counts) for _ in range(math.ceil(counts[word] * share)))
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=sample,
            model_writer=(written := io.BytesIO()),
            vocab_size=most - len(spaces) + _UNLISTED,
            model_type="bpe",  # Given single words, the unigram trainer misses whole ones.
            hard_vocab_limit=False,
            character_coverage=1.0,
            max_sentencepiece_length=_LONGEST_PIECE,
            max_sentence_length=1 << 24,
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,  # Every worker must learn the same pieces.
            minloglevel=2,
        )
        pieces = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
        symbols = pieces.id_to_piece([*range(_UNLISTED, pieces.get_piece_size())])
        return cls((*symbols, *spaces), written.getvalue(), most)

    def unknown(self, text: str) -> list[str]:
        return sorted(set(text).difference(self.ids))

    def encode(self, text: str) -> list[int]:
        labels = []
        for number, word in enumerate(text.split(" ")):
            labels += [len(self.symbols) - 1] if number else []
            labels += [piece - _UNLISTED for piece in self._pieces.encode(word)]
        return labels

    @functools.cached_property
    def _pieces(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=self.model)


def subwords_of(tokenizer: Tokenizer) -> int | None:
    """The --subwords that made `tokenizer`."""
    return tokenizer.most if isinstance(tokenizer, Subwords) else None
