"""The labels of a CTC head. This is the only place that knows where the blank is."""

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Alphabet:
    """Labels in id order. The blank is not listed, and takes the last id."""

    symbols: tuple[str, ...]

    @classmethod
    def from_texts(cls, texts: Iterable[Iterable[str]]) -> "Alphabet":
        return cls(tuple(sorted(set(itertools.chain.from_iterable(texts)))))

    @property
    def blank(self) -> int:
        return len(self.symbols)

    @property
    def num_classes(self) -> int:
        return len(self.symbols) + 1

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    def unknown(self, text: Iterable[str]) -> list[str]:
        """The symbols of `text` that have no label."""
        return sorted(set(text) - self.ids.keys())

    def encode(self, text: Iterable[str]) -> list[int]:
        """Label ids of a string, or of a sequence of symbols such as phonemes."""
        return [self.ids[symbol] for symbol in text]

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.symbols[index] for index in ids)


def frames_needed(labels: "str | list[int] | list[str]") -> int:
    """The fewest frames that CTC can align `labels` to: a blank must part each repeat."""
    return len(labels) + sum(a == b for a, b in itertools.pairwise(labels))
