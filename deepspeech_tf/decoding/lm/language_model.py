"""An n-gram model as a scorer for beam search, over words, characters or both."""

import bisect
import copy
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Self

from deepspeech_tf.decoding.lm.lm_file import END, SPACE, SPELT, START, UNKNOWN, KenLM, spelt
from deepspeech_tf.decoding.scorers import MAX_LOG_GAIN, Ceilings, Scorer
from deepspeech_tf.decoding.words import is_mostly_unspaced, spelling_test
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.tokenizer import Tokenizer

_LN_10 = math.log(10)
_LOG_PROB_FLOOR = -25.0  # A model without <unk> gives it 1e-100, which would forbid it.
_NEW_WORD, _NEW_LETTER = spelt(START), spelt(UNKNOWN)
_REMEMBERED_STARTS = 1 << 15


class LanguageModel:
    """A KenLM model, for an acoustic model with this alphabet. Scores are natural logarithms.

    `extra_words` are taken as real words, as likely as <unk>, where the model lacks them.
    """

    def __init__(self, path: str, tokenizer: Tokenizer, extra_words: Iterable[str] = ()) -> None:
        self._kenlm = KenLM(path)
        self.order = self._kenlm.order
        self._spelt = {token for token in self._kenlm.tokens if token.startswith(SPELT)}
        # Each word or character as the decoder spells it, and as the file does.
        names = {token: token for token in self._kenlm.tokens if token not in self._spelt}
        self.is_over_characters = not self._spelt and _is_character_set(set(names), tokenizer)
        self.units = "both" if self._spelt else "characters" if self.is_over_characters else "words"
        if self.is_over_characters:
            for space in ("|", SPACE):
                if space in names and space not in tokenizer.symbols:
                    names[" "] = names.pop(space)
        unigrams = {token: self._unigram(name) for token, name in names.items()}
        _require_spellable(unigrams, spelling_test(tokenizer, self.is_over_characters), path)
        if not self.is_over_characters and tokenizer.space is None and is_mostly_unspaced(names):
            raise UserError(
                f"--lm_path={path} predicts words, and the acoustic model writes no spaces: "
                "build it with build_lm --lm_units=characters."
            )

        self._own_names, self._own_unigrams = names, unigrams
        self._unknown_unigram = self._unigram(UNKNOWN)
        # <unk> stands for all unknown words. Each gets the share that random typing gives it.
        self._letter_log_prob = -math.log(tokenizer.num_classes)
        self._index(extra_words)

    def with_words(self, extra_words: Iterable[str]) -> Self:
        """The same file, with other `extra_words`."""
        other = copy.copy(self)
        other._index(extra_words)
        return other

    def _index(self, extra_words: Iterable[str]) -> None:
        self._names = dict.fromkeys(extra_words, UNKNOWN) | self._own_names
        self._words = sorted(self._names)
        self._unigrams = [self._own_unigrams.get(w, self._unknown_unigram) for w in self._words]
        self.outlook = functools.lru_cache(_REMEMBERED_STARTS)(self._outlook)

    def scorer(self, alpha: float, beta: float) -> Scorer:
        """Gives a text `alpha` times its log-probability, and `beta` for each smallest unit."""
        if self._spelt:
            return _SpellingScorer(self, alpha, beta)
        return (_CharacterScorer if self.is_over_characters else _WordScorer)(self, alpha, beta)

    def __contains__(self, token: str) -> bool:
        return token in self._names

    def start(self) -> Any:
        return self._kenlm.sentence_start

    def score(self, history: Any, token: str) -> tuple[Any, float]:
        """The history after `token`, and the token's log-probability."""
        name = self._names.get(token)
        history, log10 = self._kenlm.score(history, name or UNKNOWN)
        return history, _natural(log10) + (self._spelling(token) if name is None else 0.0)

    def finish(self, history: Any) -> float:
        return _natural(self._kenlm.score(history, END)[1])

    def start_spelling(self) -> Any:
        return self._kenlm.score(self._kenlm.no_history, _NEW_WORD)[0]

    def spell(self, history: Any, character: str) -> tuple[Any, float]:
        """As `score`, by the character model of a file that has both."""
        name = spelt(character)
        history, log10 = self._kenlm.score(history, name if name in self._spelt else _NEW_LETTER)
        return history, _natural(log10)

    def score_spelt(self, history: Any, word: str, spelling: float) -> tuple[Any, float]:
        """As `score`, for a word that the character model gives the log-probability `spelling`."""
        name = self._names.get(word)
        new = _natural(self._kenlm.score(history, _NEW_WORD)[1]) + spelling
        history, log10 = self._kenlm.score(history, name or UNKNOWN)
        if name is None:
            return history, new
        known = _natural(log10)
        return history, max(known, new) + math.log1p(math.exp(-abs(known - new)))

    def _outlook(self, start: str) -> dict[str, float]:
        """For each character that follows `start` in some word, the unigram log-probability of the
        likeliest such word.
        """
        first = bisect.bisect_right(self._words, start)
        stop = bisect.bisect_left(self._words, start + "\U0010ffff", first)
        best: dict[str, float] = {}
        for word, unigram in zip(self._words[first:stop], self._unigrams[first:stop], strict=True):
            if unigram > best.get(character := word[len(start)], -math.inf):
                best[character] = unigram
        return best

    def unknown_outlook(self, start: str) -> float:
        """What a `start` that begins no word can hope for."""
        return self._unknown_unigram + self._spelling(start)

    def _spelling(self, token: str) -> float:
        return self._letter_log_prob * (1 if self.is_over_characters else len(token) + 1)

    def _unigram(self, name: str) -> float:
        return _natural(self._kenlm.score(self._kenlm.no_history, name)[1])


_Start = tuple[str, float, Ceilings]
"""An unfinished word, the estimate given for it, and the estimates after one more character."""


class _WordScorer(Scorer):
    """A state is the history and the word being spelt, which is given an estimate of its score.

    Without that estimate, a hypothesis could dodge the model by never ending its word.
    """

    headroom = 0.0

    def __init__(self, model: LanguageModel, alpha: float, beta: float) -> None:
        self._model, self._alpha, self._beta = model, alpha, beta
        self.context_words = model.order
        self._start = functools.lru_cache(_REMEMBERED_STARTS)(self._new_start)
        self._empty = self._start("")
        # Once a spelling begins no word, each further character costs the same.
        letter = model.unknown_outlook("??") - model.unknown_outlook("?")
        self._astray: Ceilings = {" ": 1.0}, math.exp(min(alpha * letter, MAX_LOG_GAIN))

    def start(self) -> tuple[Any, _Start]:
        return self._model.start(), self._empty

    def step(self, state: tuple[Any, _Start], character: str) -> tuple[Any, float]:
        history, (word, given, _) = state
        if character == " ":
            history, log_prob = self._model.score(history, word)
            return (history, self._empty), self._alpha * log_prob + self._beta - given
        longer = self._start(word + character)
        return (history, longer), longer[1] - given

    def finish(self, state: tuple[Any, _Start]) -> float:
        state, score = self.step(state, " ") if state[1][0] else (state, 0.0)
        return score + self._alpha * self._model.finish(state[0])

    def ceilings(self, state: tuple[Any, _Start]) -> Ceilings:
        return state[1][2]

    def _new_start(self, text: str) -> _Start:
        model, alpha, estimate = self._model, self._alpha, 0.0
        if text:
            outlook = model.outlook(text[:-1]).get(text[-1])
            if outlook is None:
                return text, alpha * model.unknown_outlook(text) + self._beta, self._astray
            estimate = alpha * outlook + self._beta

        gains, offset = {" ": 1.0}, self._beta - estimate
        for character, outlook in model.outlook(text).items():
            gains[character] = math.exp(min(alpha * outlook + offset, MAX_LOG_GAIN))
        astray = math.exp(min(alpha * model.unknown_outlook(text + "?") + offset, MAX_LOG_GAIN))
        return text, estimate, (gains, astray)


class _CharacterScorer(Scorer):
    """A state is the history, and what ending there would score if the text ends in a space."""

    headroom = 0.0

    def __init__(self, model: LanguageModel, alpha: float, beta: float) -> None:
        self._model, self._alpha, self._beta = model, alpha, beta
        self._knows_spaces, self.context_words = " " in model, model.order

    def start(self) -> tuple[Any, float | None]:
        return self._model.start(), None

    def step(self, state: tuple[Any, float | None], character: str) -> tuple[Any, float]:
        if character == " " and not self._knows_spaces:
            return state, 0.0
        history, log_prob = self._model.score(state[0], character)
        score = self._alpha * log_prob + self._beta
        return (history, self.finish(state) - score if character == " " else None), score

    def finish(self, state: tuple[Any, float | None]) -> float:
        history, without_last_space = state
        if without_last_space is not None:
            return without_last_space
        return self._alpha * self._model.finish(history)


_Spelling = tuple[Any, Any, str, float]
"""The history of words and of characters, the unfinished word, and its log-probability so far."""


class _SpellingScorer(Scorer):
    """A word is either one that the word model knows, or a new one that is spelt out.

    Until a word ends, the character model alone stands in for its score.
    """

    headroom = 0.0

    def __init__(self, model: LanguageModel, alpha: float, beta: float) -> None:
        self._model, self._alpha, self._beta = model, alpha, beta
        self.context_words = model.order

    def start(self) -> _Spelling:
        return self._model.start(), self._model.start_spelling(), "", 0.0

    def step(self, state: _Spelling, character: str) -> tuple[_Spelling, float]:
        words, characters, word, given = state
        characters, log_prob = self._model.spell(characters, character)
        if character != " ":
            state = words, characters, word + character, given + log_prob
            return state, self._alpha * log_prob + self._beta
        words, total = self._model.score_spelt(words, word, given + log_prob)
        return (words, characters, "", 0.0), self._alpha * (total - given) + self._beta

    def finish(self, state: _Spelling) -> float:
        state, score = self.step(state, " ") if state[2] else (state, 0.0)
        return score + self._alpha * self._model.finish(state[0])


def _natural(log10: float) -> float:
    log_prob = log10 * _LN_10
    return log_prob if log_prob > _LOG_PROB_FLOOR else _LOG_PROB_FLOOR


def _is_character_set(tokens: set[str], tokenizer: Tokenizer) -> bool:
    """Single letters alone do not prove it: they are also the words of a spelling task."""
    if SPACE in tokens:
        return True
    return all(len(token) == 1 for token in tokens) and (
        "|" in tokens or tokenizer.space is None or is_mostly_unspaced(tokens)
    )


def _require_spellable(
    unigrams: dict[str, float], can_spell: Callable[[str], bool], path: str
) -> None:
    """Words count by their probability, so a long tail of foreign names does no harm."""
    foreign = [word for word in unigrams if not can_spell(word)]
    foreign_mass = sum(math.exp(unigrams[word]) for word in foreign)
    if 2 * foreign_mass > sum(map(math.exp, unigrams.values())):
        examples = sorted(foreign, key=unigrams.__getitem__, reverse=True)[:3]
        raise UserError(
            f"The acoustic model's alphabet cannot spell {len(foreign)} of the {len(unigrams)} "
            f"words in --lm_path={path}, such as {', '.join(map(repr, examples))}. Their casing "
            "or script differs: run build_lm with this model's --checkpoint_dir."
        )
