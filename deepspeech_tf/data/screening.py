"""Deciding which rows of a corpus can be used, before any model sees them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from deepspeech_tf.config.corpus import CorpusConfig, TranscriptConfig
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.config.model import TextConfig
from deepspeech_tf.data.audio import AudioError, AudioTooLong
from deepspeech_tf.data.duration_cache import DurationCache
from deepspeech_tf.data.layouts.row_parsing import Row, RowFault
from deepspeech_tf.data.measuring import Clip, measure_all
from deepspeech_tf.data.transcripts import Corpora, unless_placeholder
from deepspeech_tf.data.utterance import LeftOut, Rejection, Utterance
from deepspeech_tf.progress import Progress
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.spelling import Spelling
from deepspeech_tf.text.subwords import Subwords, subwords_of
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

Observer = Callable[[int, Utterance, Clip, str], None]
"""Told of each kept row that was decoded: its corpus's index, it, its clip and its written text."""


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Every row that was read, in order: kept, with normalised text and true duration, or not."""

    utterances: list[Utterance]
    rejected: list[Rejection]
    left_out: list[LeftOut]
    alphabet: Alphabet
    too_long_seconds: float = 0.0
    """The audio in the rows that were rejected for their length."""
    subwords: Tokenizer | None = None

    @property
    def rows_read(self) -> int:
        return len(self.utterances) + len(self.rejected) + len(self.left_out)


def screen_for_training(
    corpora: Corpora,
    config: CorpusConfig,
    encoder: EncoderConfig,
    spelling: Spelling,
    cache_dir: str | Path | None = None,
    *,
    write_cache: bool = True,
    observe: Observer | None = None,
    earlier: Tokenizer | None = None,
) -> Corpus:
    """Keep the rows that a model can learn from.

    If the spelling has no alphabet, the kept rows give one. Subwords are learnt from those rows,
    unless an `earlier` model's can spell them.
    """
    alphabet = spelling.alphabet

    def require(row: Utterance) -> None:
        _require_trainable(row, config.max_duration, alphabet)
        if not config.subwords:
            _require_frames(row, encoder, alphabet)

    screen = _Screen(spelling.text, require, observe)
    corpus = screen.run(corpora, config, cache_dir, write_cache, alphabet)
    if not (config.subwords and corpus.utterances):
        return corpus
    texts = [row.text for row in corpus.utterances]
    if not earlier or subwords_of(earlier) != config.subwords or any(map(earlier.unknown, texts)):
        earlier = Subwords.learn(texts, config.subwords)
    return _with_subwords(corpus, encoder, earlier)


def _with_subwords(corpus: Corpus, encoder: EncoderConfig, subwords: Tokenizer) -> Corpus:
    kept, rejected = [], [*corpus.rejected]
    for row in corpus.utterances:
        try:
            _require_frames(row, encoder, subwords)
            kept.append(row)
        except RowFault as fault:
            rejected.append(fault.at(row.file, row.line, row.audio))
    return dataclasses.replace(corpus, utterances=kept, rejected=rejected, subwords=subwords)


def screen_for_scoring(
    corpora: Corpora,
    config: TranscriptConfig,
    text: TextConfig | None,
    cache_dir: str | Path | None = None,
    *,
    write_cache: bool = True,
    observe: Observer | None = None,
) -> Corpus:
    """Keep every row whose audio is readable: leaving out the hard ones would flatter a model.

    With no `text` settings, transcripts stay as they are written.
    """
    return _Screen(text, lambda _: None, observe).run(corpora, config, cache_dir, write_cache, None)


def _require_trainable(row: Utterance, max_duration: float, alphabet: Alphabet | None) -> None:
    seconds = row.duration or 0.0
    if seconds > max_duration:
        reason = f"the clip lasts {seconds:.2f} s, over the cap of {max_duration:g} s"
        raise RowFault(reason, "cut it into shorter clips, or raise --max_duration", "too_long")
    if not row.text:
        raise RowFault("the transcript has no words", "add them, or remove the row", "empty_text")
    if alphabet is not None and (unknown := alphabet.unknown(row.text)):
        cure = "add them to the alphabet or to --replacements_path, or correct the transcript"
        if any(each != each.swapcase() in alphabet.ids for each in unknown):
            cure = "the alphabet has the other case, so change it or --text_casing"
        reason = f"the alphabet lacks {', '.join(map(repr, unknown[:10]))}"
        raise RowFault(reason, cure, "unknown_symbols")


def _require_frames(row: Utterance, encoder: EncoderConfig, labels: Tokenizer | None) -> None:
    seconds = row.duration or 0.0
    frames = encoder.output_frames(round(seconds * encoder.audio_sample_rate))
    if frames >= 2 * len(row.text):
        return  # No text needs more, which spares most rows the count.
    if frames < (needed := frames_needed(labels.encode(row.text) if labels else row.text)):
        raise RowFault(
            f"the transcript needs {needed} frames, and {seconds:.2f} s of audio give {frames}",
            f"check that they belong together, or {encoder.frame_rate_cure}",
            "unalignable",
        )


class _Screen:
    """Settles each row in its place in the list, so that a corpus is never held twice."""

    def __init__(
        self,
        text: TextConfig | None,
        require: Callable[[Utterance], None],
        observe: Observer | None,
    ) -> None:
        self._text, self._require, self._observe = text, require, observe
        self._too_long_seconds = 0.0

    def run(
        self,
        corpora: Corpora,
        config: TranscriptConfig,
        cache_dir: str | Path | None,
        write_cache: bool,
        alphabet: Alphabet | None,
    ) -> Corpus:
        text = self._text or TextConfig()
        with Progress("Checking audio", sum(len(rows) for _, rows in corpora), "clip") as progress:
            for number, (path, rows) in enumerate(corpora):
                rows[:] = (unless_placeholder(row, config, text) for row in rows)
                cache = None
                if cache_dir is not None:
                    cache = DurationCache(cache_dir, path, writes=write_cache)
                self._settle_all(number, rows, cache, progress)
        kept, rejected, left_out = (
            list[Any](row for _, rows in corpora for row in rows if type(row) is kind)
            for kind in (Utterance, Rejection, LeftOut)
        )
        alphabet = alphabet or Alphabet.from_texts(row.text for row in kept)
        return Corpus(kept, rejected, left_out, alphabet, self._too_long_seconds)

    def _settle_all(
        self, number: int, rows: list[Any], cache: DurationCache | None, progress: Progress
    ) -> None:
        unmeasured: dict[int, int | None] = {}  # Each such row's index, with its key in the cache.
        for index, row in enumerate(rows):
            if isinstance(row, Utterance):
                key = cache.key(row) if cache else None
                if not (cache and key and (seconds := cache.get(key))):
                    unmeasured[index] = key
                    continue
                rows[index] = self._settle(row, seconds, cache.audio_hashes(key))
            progress.advance()
        outcomes = measure_all(rows[index] for index in unmeasured)
        try:
            for (index, key), outcome in zip(unmeasured.items(), outcomes, strict=True):
                if isinstance(outcome, AudioError):
                    rows[index] = self._reject_audio(rows[index], outcome)
                else:
                    written = rows[index].text
                    rows[index] = self._settle(rows[index], outcome.seconds, outcome.audio_hashes)
                    if cache and key:
                        cache.put(key, outcome.seconds, outcome.audio_hashes)
                    if self._observe and isinstance(rows[index], Utterance):
                        self._observe(number, rows[index], outcome, written)
                progress.advance()
        finally:
            outcomes.close()
            if cache:
                cache.save()

    def _settle(self, row: Utterance, seconds: float, hashes: bytes) -> Row:
        text = normalize(row.text, self._text) if self._text else row.text
        row = dataclasses.replace(row, text=text, duration=seconds, audio_hashes=hashes)
        try:
            self._require(row)
        except RowFault as fault:
            self._too_long_seconds += seconds if fault.kind == "too_long" else 0.0
            return fault.at(row.file, row.line, row.audio)
        return row

    def _reject_audio(self, row: Utterance, error: AudioError) -> Rejection:
        self._too_long_seconds += error.seconds if isinstance(error, AudioTooLong) else 0.0
        fault = RowFault(f"the audio {error.reason}", error.cure, error.kind)
        return fault.at(row.file, row.line, row.audio)
