"""Settings for turning log-probabilities into words, and for building a language model."""

import math
import os
from dataclasses import dataclass
from typing import Self

from deepspeech_tf.config.corpus import TranscriptConfig
from deepspeech_tf.config.settings import Needs, Settings, given_settings, setting
from deepspeech_tf.errors import UserError

DEFAULT_BEAM_WIDTH = 32
MAX_HOT_WORD_WEIGHT = 100
MAX_ARPA_ORDER = 6  # The KenLM inside flashlight-text is compiled for no more.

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
        "Bonus for each word, or each character of a character model. tune_lm finds a good one.",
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


@dataclass(frozen=True, kw_only=True)
class BuildLmConfig(TranscriptConfig):
    """Building a language model."""

    files: tuple[str, ...] = setting(
        (),
        "Corpora, or plain text with a sentence a line, named *.txt.",
        required=True,
        is_path=True,
    )
    lm_path: str = setting("", "The ARPA file to write.", required=True, is_output=True)
    checkpoint_dir: str | None = setting(
        None,
        "The acoustic model whose normaliser the text goes through. Without it, the default one.",
        is_path=True,
    )
    lm_units: str = setting(
        "auto",
        "What the model predicts. auto takes characters for scripts written without spaces.",
        choices=("auto", "words", "characters"),
    )
    arpa_order: int | None = setting(
        None,
        "Longest n-gram: unless given, 3 for words and 5 for characters.",
        at_least=2,
        at_most=MAX_ARPA_ORDER,
    )
    arpa_prune: tuple[int, ...] = setting(
        (),
        "For each order from 1, drop the n-grams seen this often or less; the last number serves "
        "the higher orders too. 0,0,1 drops what was seen once, from trigrams up.",
        at_least=0,
    )
    top_k: int = setting(
        500_000, "Keep this many of the commonest words; the rest count as unknown.", at_least=1
    )

    def _check(self) -> None:
        if self.arpa_prune and (
            self.arpa_prune[0] or [*self.arpa_prune] != sorted(self.arpa_prune)
        ):
            raise UserError(
                "--arpa_prune must start with 0 and never fall, as in 0,0,1. Use --top_k to drop "
                "rare words."
            )
        if self.lm_path.endswith(".gz"):
            raise UserError("--lm_path is written, and read, uncompressed: name it *.arpa.")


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
