"""What the loss, the decoders and the export may know of how a text becomes labels."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Protocol


class Tokenizer(Protocol):
    """Normalised text to labels and back.

    A label can write several characters, so different labels can spell one text. `encode` gives
    the spelling that a model is trained on, and `decode` reads any.
    """

    @property
    def symbols(self) -> tuple[str, ...]:
        """What each label writes. The blank is not listed."""

    @property
    def blank(self) -> int: ...

    @property
    def num_classes(self) -> int: ...

    @property
    def space(self) -> int | None:
        """The label that does nothing but end a word, if there is one."""

    def unknown(self, text: str) -> list[str]:
        """The characters that keep `text` from being encoded, sorted."""

    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Iterable[int]) -> str: ...


def has_long_labels(tokenizer: Tokenizer) -> bool:
    return max(map(len, tokenizer.symbols), default=0) > 1


def frames_needed(labels: Sequence[int] | Sequence[str]) -> int:
    """The fewest frames that CTC can align `labels` to: a blank must part each repeat."""
    return len(labels) + sum(a == b for a, b in itertools.pairwise(labels))
