"""What an evaluation finds, and the figures that follow from it."""

import bisect
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.error_rates import ErrorCounts, count_errors, paired_tokens

_DURATION_EDGES = (1, 2, 4, 8, 16)
_DURATION_NAMES = ("under 1 s", "1 to 2 s", "2 to 4 s", "4 to 8 s", "8 to 16 s", "16 s or more")
_RESAMPLES = 2000


class Leak(NamedTuple):
    """What a model knew of a scored row beforehand. None means that it has no record."""

    trained_on: bool | None = None
    in_language_model: bool | None = None


@dataclass(frozen=True, slots=True)
class UtteranceResult:
    """`utterance.text` is the normalised reference. It has no loss if CTC cannot align it."""

    utterance: Utterance
    hypothesis: str
    loss: float | None
    word_errors: ErrorCounts
    character_errors: ErrorCounts
    leak: Leak = field(default_factory=Leak)

    @classmethod
    def compare(
        cls, utterance: Utterance, hypothesis: str, loss: float | None, leak: Leak | None = None
    ) -> Self:
        words = count_errors(utterance.text.split(), hypothesis.split())
        characters = count_errors(utterance.text, hypothesis)
        return cls(utterance, hypothesis, loss, words, characters, leak or Leak())

    @property
    def speaker(self) -> str:
        """Corpora that name no speakers often keep a folder for each."""
        return self.utterance.speaker or os.path.basename(os.path.dirname(self.utterance.audio))


@dataclass(frozen=True)
class Group:
    """The errors of some of the utterances."""

    name: str
    utterances: int
    word_errors: ErrorCounts
    character_errors: ErrorCounts

    @classmethod
    def of(cls, name: str, results: Sequence[UtteranceResult]) -> Self:
        words = sum((result.word_errors for result in results), ErrorCounts())
        characters = sum((result.character_errors for result in results), ErrorCounts())
        return cls(name, len(results), words, characters)


@dataclass(frozen=True)
class Confusion:
    """`reference` is empty for an insertion, and `hypothesis` for a deletion."""

    reference: str
    hypothesis: str
    count: int


@dataclass(frozen=True)
class Difference:
    """One error rate of two runs on the same utterances. Below 0, this run is the better."""

    this: float
    other: float
    difference: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, pairs: Sequence[tuple[ErrorCounts, ErrorCounts]]) -> Self:
        this, other = (sum(side, ErrorCounts()).rate for side in zip(*pairs, strict=True))
        # Each utterance is drawn for both runs at once, so what is hard for both cancels out.
        interval = rate_interval((a.errors - b.errors, a.reference_length) for a, b in pairs)
        return cls(this, other, this - other, interval)


@dataclass(frozen=True)
class Comparison:
    """This run's result and the other's, for each utterance that both have."""

    pairs: tuple[tuple[UtteranceResult, UtteranceResult], ...]

    @functools.cached_property
    def wer(self) -> Difference:
        return Difference.of([(a.word_errors, b.word_errors) for a, b in self.pairs])

    @functools.cached_property
    def cer(self) -> Difference:
        return Difference.of([(a.character_errors, b.character_errors) for a, b in self.pairs])

    @functools.cached_property
    def changed(self) -> list[tuple[UtteranceResult, UtteranceResult]]:
        """The pairs whose errors differ, by how many words and then characters, either way."""

        def change(pair: tuple[UtteranceResult, UtteranceResult]) -> tuple[int, int]:
            this, other = pair
            return (
                abs(this.word_errors.errors - other.word_errors.errors),
                abs(this.character_errors.errors - other.character_errors.errors),
            )

        return sorted((p for p in self.pairs if any(change(p))), key=change, reverse=True)


@dataclass(frozen=True)
class Evaluation:
    """Rates are fractions: total edits over total reference length. Spaces count in the CER."""

    step: int
    """The training step of the checkpoint."""
    skipped: int
    """Rows left out because their audio, or the row itself, could not be read."""
    results: tuple[UtteranceResult, ...] = field(repr=False)
    """In corpus order."""
    comparison: Comparison | None = field(default=None, repr=False)
    """With the run that `compare_with` names."""
    left_out: int = 0
    """Rows that were not scored because their text is a placeholder or a model's own."""

    @classmethod
    def of(
        cls,
        step: int,
        results: Mapping[int, UtteranceResult],
        others: Mapping[int, str],
        corpus: Corpus,
    ) -> Self:
        """`results`, and the hypotheses of another run, are by their index in `corpus`."""
        rows = corpus.utterances
        pairs = tuple(
            (results[index], UtteranceResult.compare(rows[index], hypothesis, None))
            for index, hypothesis in others.items()
            if index in results
        )
        return cls(
            step=step,
            skipped=len(corpus.rejected) + len(rows) - len(results),
            results=tuple(results[index] for index in sorted(results)),
            comparison=Comparison(pairs) if pairs else None,
            left_out=len(corpus.left_out),
        )

    @property
    def trained_on(self) -> int | None:
        """The rows whose audio the model trained on, or None if that is unknown."""
        return _count([result.leak.trained_on for result in self.results])

    @property
    def in_language_model(self) -> int | None:
        """The rows whose sentence the language model was built from, or None if unknown."""
        return _count([result.leak.in_language_model for result in self.results])

    @functools.cached_property
    def held_out(self) -> "Evaluation | None":
        """This evaluation without either kind of row, or None if no row is left."""
        results = tuple(result for result in self.results if not any(result.leak))
        pairs = self.comparison.pairs if self.comparison else ()
        pairs = tuple(pair for pair in pairs if not any(pair[0].leak))
        comparison = Comparison(pairs) if pairs else None
        return replace(self, results=results, comparison=comparison) if results else None

    @functools.cached_property
    def total(self) -> Group:
        return Group.of("all", self.results)

    @property
    def wer(self) -> float:
        return self.total.word_errors.rate

    @property
    def cer(self) -> float:
        return self.total.character_errors.rate

    @property
    def utterances(self) -> int:
        return len(self.results)

    @property
    def words(self) -> int:
        return self.total.word_errors.reference_length

    @property
    def loss(self) -> float | None:
        """The mean CTC loss of the utterances that have one."""
        losses = [result.loss for result in self.results if result.loss is not None]
        return sum(losses) / len(losses) if losses else None

    @functools.cached_property
    def wer_interval(self) -> tuple[float, float]:
        """The middle 95% of the WERs of test sets drawn from this one, utterance by utterance."""
        counts = (result.word_errors for result in self.results)
        return rate_interval((count.errors, count.reference_length) for count in counts)

    @functools.cached_property
    def cer_interval(self) -> tuple[float, float]:
        counts = (result.character_errors for result in self.results)
        return rate_interval((count.errors, count.reference_length) for count in counts)

    @functools.cached_property
    def by_speaker(self) -> list[Group]:
        """Worst first."""
        groups = [Group.of(*item) for item in self._grouped(lambda result: result.speaker)]
        return sorted(groups, key=lambda group: -group.word_errors.rate)

    @functools.cached_property
    def by_duration(self) -> list[Group]:
        bands = self._grouped(lambda r: bisect.bisect(_DURATION_EDGES, r.utterance.duration or 0))
        return [Group.of(_DURATION_NAMES[band], results) for band, results in bands]

    @functools.cached_property
    def confusions(self) -> list[Confusion]:
        """Of words, commonest first."""
        return self._confusions(str.split)

    @functools.cached_property
    def character_confusions(self) -> list[Confusion]:
        return self._confusions(list)

    @functools.cached_property
    def worst(self) -> list[UtteranceResult]:
        """The utterances with errors, by falling WER and then CER."""
        wrong = (result for result in self.results if result.word_errors.errors)
        return sorted(wrong, key=lambda r: (-r.word_errors.rate, -r.character_errors.rate))

    def _confusions(self, split: Callable[[str], list[str]]) -> list[Confusion]:
        counts = Counter(
            (said, decoded)
            for result in self.results
            for said, decoded in paired_tokens(
                split(result.utterance.text), split(result.hypothesis)
            )
            if said != decoded
        )
        return [Confusion(*pair, count) for pair, count in counts.most_common()]

    def _grouped(self, key: Callable[[UtteranceResult], Any]) -> list[tuple[Any, list]]:
        groups = itertools.groupby(sorted(self.results, key=key), key)
        return [(name, list(results)) for name, results in groups]


def _count(answers: Sequence[bool | None]) -> int | None:
    """A model whose early training is unknown still counts the rows that it has a record of."""
    return answers.count(True) or (None if None in answers else 0)


def rate_interval(utterances: Iterable[tuple[int, int]]) -> tuple[float, float]:
    """The middle 95% of the rates of test sets drawn from these (errors, reference length)."""
    # Drawing how often each kind of utterance comes up costs little for any corpus size.
    kinds = Counter(utterances)
    shares = np.array(list(kinds.values())) / kinds.total()
    draws = np.random.default_rng(0).multinomial(kinds.total(), shares, _RESAMPLES)
    errors, lengths = (draws @ np.array(list(kinds))).T
    low, high = np.percentile(errors / np.maximum(lengths, 1), [2.5, 97.5])
    return float(low), float(high)
