"""Settings for turning log-probabilities into words."""

import math
import os
from dataclasses import dataclass
from typing import Self

from deepspeech_tf.errors import UserError
from deepspeech_tf.settings import Needs, Settings, given_settings, setting

DEFAULT_BEAM_WIDTH = 32
MAX_HOT_WORD_WEIGHT = 100

_NEEDS_LM = Needs("--lm_path", lambda c: c.lm_path)


@dataclass(frozen=True, kw_only=True)
class SearchConfig(Settings):
    """Decoding."""

    lm_path: str | None = setting(
        None, "KenLM language model, ARPA or binary. It turns on beam search.", is_path=True
    )
    beam_width: int | None = setting(
        None,
        f"Hypotheses that beam search keeps: {DEFAULT_BEAM_WIDTH} unless given. A width above 1 "
        "turns on beam search.",
        at_least=1,
        at_most=100_000,
    )
    hot_words: tuple[str, ...] = setting(
        (),
        "Words or phrases to favour, each WORD:WEIGHT. The weight is added to the log-probability "
        "of a text each time it holds the word: start from 10, or go below 0 to avoid a word. "
        "They turn on beam search.",
    )

    def _check(self) -> None:
        _parse_hot_words(self.hot_words)

    @property
    def hot_word_weights(self) -> dict[str, float]:
        return _parse_hot_words(self.hot_words)

    @property
    def searches(self) -> bool:
        """Whether these settings ask for beam search rather than greedy decoding."""
        return bool(self.lm_path or self.hot_words or (self.beam_width or 1) > 1)


@dataclass(frozen=True, kw_only=True)
class DecoderConfig(SearchConfig):
    """Language model weights."""

    lm_alpha: float = setting(
        0.75,
        "Weight of the language model's log-probability. tune_lm finds a good one.",
        at_least=0,
        at_most=10,
        needs=_NEEDS_LM,
    )
    lm_beta: float = setting(
        1.5,
        "Bonus for each character, or for each word of a model of words alone. tune_lm finds a "
        "good one.",
        at_least=-50,
        at_most=50,
        needs=_NEEDS_LM,
    )

    def over(self, stored: "DecoderConfig") -> Self:
        """These settings, with an export's own in place of those that were not given.

        The weights and beam width were tuned for the export's language model, and go with it.
        """
        given = given_settings(self)
        kept = {name: v for name, v in vars(stored).items() if v != getattr(DecoderConfig, name)}
        if stored.lm_path and given.get("lm_path", stored.lm_path) != stored.lm_path:
            kept = {"hot_words": stored.hot_words}
        config = type(self)(**kept | given)
        if (
            stored.lm_path
            and config.lm_path == stored.lm_path
            and not os.path.isfile(stored.lm_path)
        ):
            raise UserError(
                f"The export's language model {stored.lm_path} is missing: copy the whole export "
                "folder, or give --lm_path= to go without it."
            )
        return config


def _parse_hot_words(entries: tuple[str, ...]) -> dict[str, float]:
    # From Python, the flag's whole comma-separated value may come as one entry.
    return dict(_hot_word(each) for entry in entries for each in entry.split(","))


def _hot_word(entry: str) -> tuple[str, float]:
    word, _, number = entry.rpartition(":")
    try:
        weight = float(number)
    except ValueError:
        weight = math.nan
    if not word.strip() or not abs(weight) <= MAX_HOT_WORD_WEIGHT:
        raise UserError(
            f"--hot_words={entry} is not WORD:WEIGHT: write it like pittsburgh:10, with a weight "
            f"from -{MAX_HOT_WORD_WEIGHT} to {MAX_HOT_WORD_WEIGHT}."
        )
    return word, weight
