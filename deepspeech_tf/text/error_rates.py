"""Word and character error rates, and the edits behind them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Levenshtein


@dataclass(frozen=True, slots=True)
class ErrorCounts:
    """The fewest edits that turn a reference into a hypothesis. Add them up over a corpus."""

    substitutions: int = 0
    insertions: int = 0
    deletions: int = 0
    reference_length: int = 0

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(
            self.substitutions + other.substitutions,
            self.insertions + other.insertions,
            self.deletions + other.deletions,
            self.reference_length + other.reference_length,
        )

    @property
    def errors(self) -> int:
        return self.substitutions + self.insertions + self.deletions

    @property
    def rate(self) -> float:
        """Errors per reference token. Against no reference at all, each insertion counts 1."""
        return self.errors / max(self.reference_length, 1)


def count_errors(reference: Sequence[Hashable], hypothesis: Sequence[Hashable]) -> ErrorCounts:
    """Pass lists of words for WER, and strings for CER."""
    edits = Counter(edit.tag for edit in Levenshtein.editops(*_numbered(reference, hypothesis)))
    return ErrorCounts(edits["replace"], edits["insert"], edits["delete"], len(reference))


def paired_tokens(reference: Sequence[str], hypothesis: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The alignment that `count_errors` counts. An empty string stands opposite a lone token."""
    for run in Levenshtein.opcodes(*_numbered(reference, hypothesis)):
        said = reference[run.src_start : run.src_end]
        decoded = hypothesis[run.dest_start : run.dest_end]
        yield from zip(said or [""] * len(decoded), decoded or [""] * len(said), strict=True)


def _numbered(*sequences: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    # rapidfuzz compares tokens by hash, so unequal ones could match.
    ids: dict[Hashable, int] = {}
    first, second = ([ids.setdefault(token, len(ids)) for token in each] for each in sequences)
    return first, second
