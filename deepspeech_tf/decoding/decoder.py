"""The one way from log-probabilities to a transcript, whatever the decoder flags."""

import copy
import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from deepspeech_tf.decoding.alignment import forced_path
from deepspeech_tf.decoding.beam_search import BeamSearch, Found
from deepspeech_tf.decoding.lm.language_model import LanguageModel
from deepspeech_tf.decoding.scorers import HotWordScorer, Scorer, ScorerSum, spell_hot_words
from deepspeech_tf.decoding.settings import DEFAULT_BEAM_WIDTH, DecoderConfig
from deepspeech_tf.decoding.words import (
    UNSPACED_SCRIPT,
    Alternative,
    Transcript,
    Word,
    label_runs,
    read_path,
)
from deepspeech_tf.settings import warn_of_idle_settings
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.tokenizer import Tokenizer

_DOUBTFUL, _DOUBTFUL_IF_KNOWN = 0.6, 0.02  # Confidences, chosen on Iban and Amharic dev.
_KEYWORD_WEIGHT = 10.0


class Decoder:
    """Decodes one utterance a call. Calls do not affect each other, so threads may share one."""

    def __init__(
        self, tokenizer: Tokenizer, frame_seconds: float, config: DecoderConfig, text: TextConfig
    ) -> None:
        warn_of_idle_settings(config)
        self._tokenizer, self._frame_seconds, self._config = tokenizer, frame_seconds, config
        self._text = text
        self._hot_words = spell_hot_words(config.hot_word_weights, "--hot_words", tokenizer, text)
        self.language_model = None
        if config.lm_path:
            self.language_model = LanguageModel(config.lm_path, tokenizer, self._favoured_words())
        self._scorer = self._new_scorer()

    def decode(self, log_probs: np.ndarray, n_best: int = 1) -> Transcript:
        """The transcript of `log_probs` [frames, classes], with word times from frame 0.

        An `n_best` above 1 takes beam search, and gives up to that many alternatives.
        """
        tokenizer, path = self._tokenizer, np.argmax(log_probs, axis=-1)
        alternatives: tuple[Alternative, ...] = ()
        if n_best > 1 or self._searches:
            found = self._search(log_probs, n_best)
            greedy = tokenizer.decode(label_runs(path, tokenizer.blank)[0].tolist())
            if found[0].text.split() != greedy.split():
                path = forced_path(log_probs, found[0].labels, tokenizer)
            if n_best > 1:
                alternatives = tuple(Alternative(each.text, each.score) for each in found)
        text, words = read_path(path, log_probs, tokenizer, self._frame_seconds)
        return Transcript(text, tuple(map(self._judged, words)), alternatives)

    def best_text(self, log_probs: np.ndarray) -> str:
        """The text that `decode` gives, without the work of timing its words."""
        if self._searches:
            return self._search(log_probs, 1)[0].text
        return self.decode(log_probs).text

    def with_weights(self, lm_alpha: float, lm_beta: float) -> Self:
        """A decoder that shares this one's language model, which is slow to load."""
        other = copy.copy(self)
        other._config = dataclasses.replace(self._config, lm_alpha=lm_alpha, lm_beta=lm_beta)
        other._scorer = other._new_scorer()
        return other

    def with_keywords(self, keywords: Sequence[str]) -> Self:
        """A decoder that also has these as hot words, unless it gives them a weight already."""
        weights = dict.fromkeys(keywords, _KEYWORD_WEIGHT)
        other = copy.copy(self)
        other._hot_words = spell_hot_words(weights, "keywords", self._tokenizer, self._text)
        other._hot_words |= self._hot_words
        if self.language_model:
            other.language_model = self.language_model.with_words(other._favoured_words())
        other._scorer = other._new_scorer()
        return other

    @property
    def _searches(self) -> bool:
        return self._config.searches or bool(self._hot_words)

    def _favoured_words(self) -> list[str]:
        return " ".join(phrase for phrase, weight in self._hot_words.items() if weight > 0).split()

    def _judged(self, word: Word) -> Word:
        """A word that the language model knows is mostly right, and any other mostly wrong."""
        model = self.language_model
        if model and not model.is_over_characters and not UNSPACED_SCRIPT.search(word.word):
            is_doubtful = word.word not in model or word.confidence < _DOUBTFUL_IF_KNOWN
        else:
            is_doubtful = word.confidence < _DOUBTFUL
        return dataclasses.replace(word, is_doubtful=True) if is_doubtful else word

    def _new_scorer(self) -> Scorer:
        config = self._config
        scorers: list[Scorer] = [HotWordScorer(self._hot_words)] if self._hot_words else []
        if self.language_model:
            scorers = [self.language_model.scorer(config.lm_alpha, config.lm_beta), *scorers]
        return scorers[0] if len(scorers) == 1 else ScorerSum(scorers)

    def _search(self, log_probs: np.ndarray, count: int) -> list[Found]:
        # Twice the count, since a text may be in the beam both with and without a last space.
        width = max(self._config.beam_width or DEFAULT_BEAM_WIDTH, 2 * count if count > 1 else 1)
        # The more the language model weighs, the more it can overturn.
        caution = max(self._config.lm_alpha, 1) if self.language_model else 1
        # Alternatives and hot words are there to bring out what the model finds unlikely.
        if count > 1 or self._hot_words:
            caution = math.inf
        return BeamSearch(self._tokenizer, width, self._scorer, caution).best(log_probs, count)
