"""The tokenizer whose labels are listed: characters, or letters of several characters."""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deepspeech_tf.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Alphabet(Tokenizer):
    symbols: tuple[str, ...]

    @classmethod
    def from_texts(cls, texts: Iterable[Iterable[str]]) -> "Alphabet":
        return cls(tuple(sorted(set(itertools.chain.from_iterable(texts)))))

    def unknown(self, text: str) -> list[str]:
        return sorted(set(self.split(text)).difference(self.ids))

    def encode(self, text: str) -> list[int]:
        return [self.ids[symbol] for symbol in self.split(text)]

    def split(self, text: str) -> Sequence[str]:
        """`text` as symbols, each the longest after which the rest can still be spelt.

        Where no spelling exists, as few characters as possible stand alone without a label.
        """
        if self._longest_match is None:
            return text
        pieces = self._longest_match.findall(text)
        return pieces if all(map(self.ids.__contains__, pieces)) else self._split_with_care(text)

    @functools.cached_property
    def _longest_match(self) -> re.Pattern[str] | None:
        long = sorted((each for each in self.symbols if len(each) > 1), key=len, reverse=True)
        return re.compile("|".join([*map(re.escape, long), "."]), re.DOTALL) if long else None

    def _split_with_care(self, text: str) -> list[str]:
        """The longest match can be a dead end: with n, ng and gb, "ngb" is n + gb."""
        sizes = sorted({1, *map(len, self.symbols)}, reverse=True)
        left_out, piece_at = [0] * (len(text) + 1), [""] * len(text)
        for start in reversed(range(len(text))):
            pieces = (text[start : start + size] for size in sizes)
            costs = {
                piece: left_out[start + len(piece)] + (piece not in self.ids)
                for piece in pieces
                if piece in self.ids or len(piece) == 1
            }
            piece_at[start] = min(costs, key=costs.__getitem__)
            left_out[start] = costs[piece_at[start]]
        found, start = [], 0
        while start < len(text):
            found.append(piece_at[start])
            start += len(piece_at[start])
        return found
