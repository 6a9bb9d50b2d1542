"""Deciding which rows of a corpus can be used, before any model sees them."""

import dataclasses
from collections.abc import Callable
from typing import Any, cast

from deepspeech_tf.data.audio import AudioError
from deepspeech_tf.data.corpus import Corpora, unless_placeholder
from deepspeech_tf.data.layouts.row_parsing import RowFault
from deepspeech_tf.data.measuring import Clip, measure_all
from deepspeech_tf.data.settings import CorpusConfig, TranscriptConfig
from deepspeech_tf.data.spelling import Spelling
from deepspeech_tf.data.utterance import LeftOut, Rejection, Utterance
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.progress import Progress
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig
from deepspeech_tf.text.subwords import Subwords
from deepspeech_tf.text.tokenizer import Tokenizer, frames_needed

Observer = Callable[[int, Utterance, Clip, str], None]
"""Told of each kept row: its corpus's index, it, its clip and its written text."""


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
    cache: Cache | None = None,
    observe: Observer | None = None,
    learn_subwords: Callable[[list[str], int], Tokenizer] = Subwords.learn,
) -> Corpus:
    """Keep the rows that a model can learn from. They give any alphabet or subwords it lacks."""

    def require(row: Utterance) -> None:
        _require_trainable(row, config.max_duration, spelling.alphabet)
        if not config.subwords:
            _require_frames(row, encoder, spelling.alphabet)

    corpus = screen(corpora, config, spelling.text, cache, observe, require)
    corpus = dataclasses.replace(corpus, alphabet=spelling.alphabet or corpus.alphabet)
    if not (config.subwords and corpus.utterances):
        return corpus
    subwords = learn_subwords([row.text for row in corpus.utterances], config.subwords)
    kept, rejected = [], [*corpus.rejected]
    for row in corpus.utterances:
        try:
            _require_frames(row, encoder, subwords)
            kept.append(row)
        except RowFault as fault:
            rejected.append(fault.at(row.file, row.line, row.audio))
    return dataclasses.replace(corpus, utterances=kept, rejected=rejected, subwords=subwords)


def screen(
    corpora: Corpora,
    config: TranscriptConfig,
    text: TextConfig | None,
    cache: Cache | None = None,
    observe: Observer | None = None,
    require: Callable[[Utterance], None] = lambda row: None,
) -> Corpus:
    """Keep each row whose audio is readable, unless `require` raises RowFault.

    Scoring requires no more, as leaving out the hard rows would flatter a model. With no `text`
    settings, transcripts stay as they are written.
    """
    too_long_seconds = 0.0
    with Progress("Checking audio", sum(len(rows) for _, rows in corpora), "clip") as progress:
        for number, (path, rows) in enumerate(corpora):
            # Each row is replaced in its list, so that a corpus is never held twice.
            rows[:] = (unless_placeholder(row, config, text or TextConfig()) for row in rows)
            progress.advance(sum(not isinstance(row, Utterance) for row in rows))
            for index, clip in measure_all(rows, cache, path):
                written = cast(Utterance, rows[index])
                try:
                    rows[index] = row = _measured(written, clip, text)
                    require(row)
                    if observe:
                        observe(number, row, cast(Clip, clip), written.text)
                except RowFault as fault:
                    rows[index] = fault.at(written.file, written.line, written.audio)
                    too_long_seconds += getattr(clip, "seconds", 0) * (fault.kind == "too_long")
                progress.advance()
    kept, rejected, left_out = (
        list[Any](row for _, rows in corpora for row in rows if type(row) is kind)
        for kind in (Utterance, Rejection, LeftOut)
    )
    alphabet = Alphabet.from_texts(row.text for row in kept)
    return Corpus(kept, rejected, left_out, alphabet, too_long_seconds)


def _measured(row: Utterance, clip: Clip | AudioError, text: TextConfig | None) -> Utterance:
    if isinstance(clip, AudioError):
        raise RowFault(f"the audio {clip.reason}", clip.cure, clip.kind)
    words = normalize(row.text, text) if text else row.text
    return dataclasses.replace(
        row, text=words, duration=clip.seconds, audio_hashes=clip.audio_hashes
    )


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
