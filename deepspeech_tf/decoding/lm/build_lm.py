"""From corpora and plain text to an ARPA language model."""

import array
import itertools
import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deepspeech_tf.data.corpus import read_rows, unless_placeholder
from deepspeech_tf.data.settings import CorpusConfig, TranscriptConfig
from deepspeech_tf.data.spelling import choose_spelling
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.lm.kneser_ney import END_ID, START_ID, UNKNOWN_ID, Ngrams, estimate
from deepspeech_tf.decoding.lm.lm_file import (
    END,
    MARKERS,
    SPACE,
    SPELT,
    START,
    UNKNOWN,
    is_language_model,
    spelt,
)
from deepspeech_tf.decoding.lm.sentences import comment_lines, sentence_hash, without_sentences
from deepspeech_tf.decoding.words import is_mostly_unspaced, spelling_test
from deepspeech_tf.errors import UserError
from deepspeech_tf.progress import Progress
from deepspeech_tf.settings import Settings, setting
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

MAX_TOKENS = 500_000_000
_SENTENCES_TO_TELL_THE_SCRIPT = 10_000
MAX_ARPA_ORDER = 6  # KenLM's wheels are compiled for no more.
_WORD_ORDER = 3
# Spelling is learnt from the first so many characters. More would mostly cost memory.
_MOST_SPELT = 5_000_000
_LINES_PER_BLOCK = 50_000
_NEVER = -99.0


class NoText(UserError):
    """There is nothing to build a model of."""


@dataclass(frozen=True, kw_only=True)
class NgramConfig(Settings):
    """N-grams."""

    lm_units: str = setting(
        "auto",
        "What the model predicts. both is a word model whose unknown words a character model "
        "spells. auto takes that, or characters for scripts written without spaces.",
        choices=("auto", "words", "characters", "both"),
    )
    arpa_order: int | None = setting(
        None,
        "Longest n-gram: unless given, 3 for words and 6 for characters. With both, this and the "
        "flags below are for the words.",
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


@dataclass(frozen=True, kw_only=True)
class BuildLmConfig(NgramConfig, TranscriptConfig):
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
        replaces="export_dir",
    )
    export_dir: str | None = setting(
        None, "Use this export in place of a checkpoint.", is_path=True, replaces="checkpoint_dir"
    )

    def _check(self) -> None:
        if self.checkpoint_dir and self.export_dir:
            raise UserError("--checkpoint_dir and --export_dir each name a model: give only one.")
        if self.lm_path.endswith(".gz"):
            raise UserError("--lm_path is written, and read, uncompressed: name it *.arpa.")
        holds_data = os.path.isfile(self.lm_path) and os.path.getsize(self.lm_path)
        if holds_data and not is_language_model(self.lm_path):
            raise UserError(
                f"--lm_path would overwrite {self.lm_path}, which is not a language model: give "
                "text with --files, and name a new file with --lm_path."
            )


class Model(NamedTuple):
    ngrams: Sequence[Ngrams]
    vocabulary: Sequence[str]
    start_log10: float = _NEVER


def build_lm(
    config: BuildLmConfig,
    text: TextConfig | None = None,
    tokenizer: Tokenizer | None = None,
    held_out: Sequence[str] = (),
) -> None:
    """Write `config.lm_path`, from no line that holds one of the `held_out` sentences.

    Words that `tokenizer` cannot spell count as unknown.
    """
    written = read_text(config, text or TextConfig())
    if text is None:
        first = list(itertools.islice(written, _SENTENCES_TO_TELL_THE_SCRIPT))
        text, written = choose_spelling(CorpusConfig(), first).text, itertools.chain(first, written)
    sentences: Iterator[str] = filter(None, (normalize(raw, text) for raw in written))
    if held_out:
        sentences = without_sentences(sentences, (normalize(raw, text) for raw in held_out))
    opening = list(itertools.islice(sentences, _SENTENCES_TO_TELL_THE_SCRIPT))
    if not opening:
        raise NoText("--files holds no words: give corpora, or text with a sentence a line.")
    units = config.lm_units
    if units == "auto":
        units = "characters" if is_mostly_unspaced(opening) else "both"
    is_over_words = units != "characters"
    order = config.arpa_order or (_WORD_ORDER if is_over_words else MAX_ARPA_ORDER)
    if len(config.arpa_prune) > order:
        raise UserError(f"--arpa_prune has more numbers than --arpa_order={order}: drop some.")

    hashes, to_spell, room = array.array("Q"), [], _MOST_SPELT * (units == "both")

    def recorded(sentence: str) -> str:
        nonlocal room
        hashes.append(sentence_hash(sentence))
        if room > 0:
            to_spell.append(sentence[:room])
            room -= len(sentence)
        return sentence

    sentences = map(recorded, itertools.chain(opening, sentences))
    ids, tokens = _number(map(str.split, sentences) if is_over_words else sentences)
    can_spell = spelling_test(tokenizer, not is_over_words) if tokenizer else None
    ids, vocabulary = _choose_vocabulary(ids, tokens, config.top_k, can_spell)
    if not is_over_words:
        # The decoder knows a character model by this token, so it is listed even if unseen.
        vocabulary = [SPACE if token == " " else token for token in vocabulary]
        vocabulary += [] if SPACE in vocabulary else [SPACE]
    count, kind = np.count_nonzero(ids == START_ID), "words" if is_over_words else units
    log.info("Read %d %s in %d sentences.", len(ids) - 2 * count, kind, count)
    models = [Model(estimate(ids, len(vocabulary), order, config.arpa_prune), vocabulary)]
    if to_spell:
        models.append(_spelling_model(to_spell, models[0].ngrams[0]))
    sizes = write_arpa(config.lm_path, models, comment_lines(hashes))
    summary = ", ".join(f"{size} {n}-grams" for n, size in enumerate(sizes, 1))
    log.info("Wrote %s: %s.", config.lm_path, summary)


def _spelling_model(sentences: Sequence[str], unigrams: Ngrams) -> Model:
    """A character model, in which each word ends with a space.

    Its start is as likely as the word model makes a word that it has not seen: the share that
    smoothing leaves to all words alike, and that of <unk>.
    """
    ids, tokens = _number(f"{sentence} " for sentence in sentences)
    unseen = unigrams.context_backoffs[0] + unigrams.probabilities[UNKNOWN_ID]
    ngrams = estimate(ids, len(tokens), MAX_ARPA_ORDER)
    return Model(ngrams, [*map(spelt, tokens)], min(math.log10(unseen), 0))


def read_text(config: BuildLmConfig, text: TextConfig) -> Iterator[str]:
    for path in config.files:
        skipped, first = 0, None
        for row in _rows(path, config):
            if isinstance(row := unless_placeholder(row, config, text), Utterance):
                yield row.text
            else:
                skipped, first = skipped + 1, first or row
        if skipped:
            log.warning("Skipped %d rows of %s. The first: %s", skipped, path, first)


def _rows(path: str, config: BuildLmConfig) -> Iterable[Utterance | Rejection]:
    if path.lower().endswith(".txt"):
        lines = read_lines(path, config.text_encoding)
        return (Utterance("", line, path, number) for number, line in lines)
    try:
        return read_rows([path], config, "train")[0][1]
    except UserError as error:
        hint = "" if os.path.isdir(path) else " Plain text must be named *.txt."
        raise UserError(f"{error}{hint}") from error


def _number(sentences: Iterable[Iterable[str]]) -> tuple[np.ndarray, list[str]]:
    """The text as ids, each sentence between its two markers, and the token of each id."""
    numbers: dict[str, int] = defaultdict(itertools.count(END_ID + 1).__next__)
    ids = array.array("i")
    for sentence in sentences:
        ids.append(START_ID)
        ids.extend(map(numbers.__getitem__, sentence))
        ids.append(END_ID)
        if len(ids) > MAX_TOKENS:
            raise UserError(
                f"--files holds over {MAX_TOKENS:,} tokens, and build_lm works in memory: use "
                "KenLM's lmplz, which sorts on disk."
            )
    return np.frombuffer(ids, np.int32), [UNKNOWN, START, END, *numbers]


def _choose_vocabulary(
    ids: np.ndarray, tokens: list[str], top_k: int, can_spell: Callable[[str], bool] | None
) -> tuple[np.ndarray, list[str]]:
    """Number the text again, with the rare and the unspellable as <unk>."""
    counts = np.bincount(ids, minlength=len(tokens)).tolist()
    words = [index for index, token in enumerate(tokens) if token not in MARKERS]
    words = [index for index in words if not tokens[index].startswith(SPELT)]
    words.sort(key=lambda index: (-counts[index], tokens[index]))
    if can_spell and (foreign := [index for index in words if not can_spell(tokens[index])]):
        share = sum(counts[index] for index in foreign) / sum(counts[index] for index in words)
        examples = ", ".join(repr(tokens[index]) for index in foreign[:3])
        problem = f"The model's alphabet cannot spell {share:.1%} of --files, as in {examples}"
        if share > 0.5:
            raise UserError(f"{problem}: give text in the language that it was trained on.")
        log.warning("%s: these count as unknown words.", problem)
        words = [index for index in words if can_spell(tokens[index])]
    chosen = [UNKNOWN_ID, START_ID, END_ID, *words[:top_k]]
    renumbered = np.full(len(tokens), UNKNOWN_ID, np.int32)
    renumbered[chosen] = np.arange(len(chosen))
    return renumbered[ids], [tokens[index] for index in chosen]


def write_arpa(path: str, models: Sequence[Model], comments: Iterable[str] = ()) -> list[int]:
    """Write the kept n-grams of models that share no token, and return how many each order has."""
    kept = [[int(np.count_nonzero(each.kept)) for each in model.ngrams] for model in models]
    sizes = [sum(counts) for counts in itertools.zip_longest(*kept, fillvalue=0)]
    while len(sizes) > 2 and not sizes[-1]:  # KenLM needs a bigram section, even an empty one.
        sizes.pop()
    models = [model._replace(ngrams=model.ngrams[: len(sizes)]) for model in models]
    with atomic_file(path) as file, Progress("Writing", sum(sizes), "n-gram") as progress:
        file.writelines(comments)
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
        for order in range(1, len(sizes) + 1):
            file.write(f"\n\\{order}-grams:\n")
            for model in (model for model in models if len(model.ngrams) >= order):
                is_kept, words = model.ngrams[order - 1].kept, np.array(model.vocabulary, object)
                for first in range(0, len(is_kept), _LINES_PER_BLOCK):
                    rows = first + np.flatnonzero(is_kept[first : first + _LINES_PER_BLOCK])
                    file.write("".join(_lines(model.ngrams, order, rows, words, model.start_log10)))
                    progress.advance(len(rows))
        file.write("\n\\end\\\n")
    return sizes


def _lines(
    model: Sequence[Ngrams], order: int, rows: np.ndarray, words: np.ndarray, start_log10: float
) -> Iterator[str]:
    log_probs = np.minimum(np.log10(model[order - 1].probabilities[rows], dtype=np.float64), 0)
    if order == 1:
        log_probs[rows == START_ID] = start_log10
    columns, template = [], "%.7f\t" + " ".join(["%s"] * order)
    if order < len(model):
        columns.append(np.log10(model[order].context_backoffs[rows], dtype=np.float64).tolist())
        template += "\t%.7f"
    for ngrams in reversed(model[:order]):
        columns.insert(0, words[ngrams.tokens[rows]].tolist())
        rows = ngrams.contexts[rows]
    return map(f"{template}\n".__mod__, zip(log_probs.tolist(), *columns, strict=True))
