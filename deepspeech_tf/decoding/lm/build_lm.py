"""From corpora and plain text to an ARPA language model."""

import array
import itertools
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from deepspeech_tf.config.corpus import CorpusConfig
from deepspeech_tf.config.decoding import BuildLmConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.data.transcripts import read_rows, unless_placeholder
from deepspeech_tf.data.utterance import Rejection, Utterance
from deepspeech_tf.decoding.lm.arpa import write_arpa
from deepspeech_tf.decoding.lm.kneser_ney import END_ID, START_ID, UNKNOWN_ID, estimate
from deepspeech_tf.decoding.lm.lm_file import END, MARKERS, SPACE, START, UNKNOWN
from deepspeech_tf.decoding.lm.sentences import comment_lines, sentence_hash
from deepspeech_tf.decoding.words import is_mostly_unspaced, spelling_test
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.lines import read_lines
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.spelling import choose_spelling
from deepspeech_tf.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

MAX_TOKENS = 500_000_000
_SENTENCES_TO_TELL_THE_SCRIPT = 10_000


def build_lm(
    config: BuildLmConfig, text: TextConfig | None = None, tokenizer: Tokenizer | None = None
) -> None:
    """Write `config.lm_path`. Words that `tokenizer` cannot spell count as unknown."""
    written = _read(config, text or TextConfig())
    if text is None:
        first = list(itertools.islice(written, _SENTENCES_TO_TELL_THE_SCRIPT))
        text, written = choose_spelling(CorpusConfig(), first).text, itertools.chain(first, written)
    sentences: Iterator[str] = filter(None, (normalize(raw, text) for raw in written))
    opening = list(itertools.islice(sentences, _SENTENCES_TO_TELL_THE_SCRIPT))
    if not opening:
        raise UserError("--files holds no words: give corpora, or text with a sentence a line.")
    units = config.lm_units
    if units == "auto":
        units = "characters" if is_mostly_unspaced(opening) else "words"
    order = config.arpa_order or (3 if units == "words" else 5)
    if len(config.arpa_prune) > order:
        raise UserError(f"--arpa_prune has more numbers than --arpa_order={order}: drop some.")

    hashes = array.array("Q")

    def recorded(sentence: str) -> str:
        hashes.append(sentence_hash(sentence))
        return sentence

    sentences = map(recorded, itertools.chain(opening, sentences))
    ids, tokens = _number(map(str.split, sentences) if units == "words" else sentences)
    can_spell = spelling_test(tokenizer, units == "characters") if tokenizer else None
    ids, vocabulary = _choose_vocabulary(ids, tokens, config.top_k, can_spell)
    if units == "characters":
        # The decoder knows a character model by this token, so it is listed even if unseen.
        vocabulary = [SPACE if token == " " else token for token in vocabulary]
        vocabulary += [] if SPACE in vocabulary else [SPACE]
    sentence_count = np.count_nonzero(ids == START_ID)
    log.info("Read %d %s in %d sentences.", len(ids) - 2 * sentence_count, units, sentence_count)
    model = estimate(ids, len(vocabulary), order, config.arpa_prune)
    sizes = write_arpa(config.lm_path, model, vocabulary, comment_lines(hashes))
    summary = ", ".join(f"{size} {n}-grams" for n, size in enumerate(sizes, 1))
    log.info("Wrote %s: %s.", config.lm_path, summary)


def _read(config: BuildLmConfig, text: TextConfig) -> Iterator[str]:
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
