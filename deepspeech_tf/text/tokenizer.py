"""What the loss, the decoders and the export may know of how a text becomes labels."""

import abc
import functools
import itertools
from collections.abc import Iterable, Sequence


class Tokenizer(abc.ABC):
    """Normalised text to labels and back.

    A label can write several characters, so different labels can spell one text. `encode` gives
    the spelling that a model is trained on, and `decode` reads any.
    """

    symbols: tuple[str, ...]
    """What each label writes. The blank is not listed, and takes the last id."""

    @property
    def blank(self) -> int:
        return len(self.symbols)

    @property
    def num_classes(self) -> int:
        return len(self.symbols) + 1

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {symbol: index for index, symbol in enumerate(self.symbols)}

    @property
    def space(self) -> int | None:
        """The label that does nothing but end a word, if there is one."""
        return self.ids.get(" ")

    @abc.abstractmethod
    def unknown(self, text: str) -> list[str]:
        """The characters that keep `text` from being encoded, sorted."""

    @abc.abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.symbols[index] for index in ids)


def has_long_labels(tokenizer: Tokenizer) -> bool:
    return max(map(len, tokenizer.symbols), default=0) > 1


def frames_needed(labels: Sequence[int] | Sequence[str]) -> int:
    """The fewest frames that CTC can align `labels` to: a blank must part each repeat."""
    return len(labels) + sum(a == b for a, b in itertools.pairwise(labels))
