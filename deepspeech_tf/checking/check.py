"""Screening a corpus as training would, while taking stock of it."""

import collections
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepspeech_tf.checking.findings import Finding, Inspector, TextInspector
from deepspeech_tf.data.corpus import Corpora, read_rows, transcripts
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.rejections import (
    describe_dropped_hours,
    refusal_to_train,
    row_counts,
    skipped_rows_by_kind,
    skipped_rows_json,
)
from deepspeech_tf.data.screening import Corpus, Observer, screen_for_training
from deepspeech_tf.data.settings import CorpusConfig
from deepspeech_tf.data.spelling import choose_spelling
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.encoders import EncoderFlags
from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.settings import setting
from deepspeech_tf.storage.cache import Cache
from deepspeech_tf.storage.tables import write_json, write_json_lines
from deepspeech_tf.text.settings import TextConfig

FORMAT_VERSION = 1

_DURATION_EDGES = (0, 1, 2, 3, 5, 7, 10, 15, 20, 30, 60, 300, 3600)
_BAR_WIDTH = 40
_LINE_WIDTH = 100
_EXAMPLES_SHOWN = 5
_REMOVALS_SHOWN = 60
_REMOVAL_HEADINGS = {
    "punctuation": "Punctuation that was removed. If your language spells with one, keep it with "
    "--kept_punctuation.",
    "tags": "Tags that were removed. If they are speech, keep them with --transcript_tags=read.",
}


@dataclasses.dataclass(frozen=True)
class Report:
    """The counts are of kept rows. `refusal` says why training would not start."""

    corpus: Corpus
    text: TextConfig
    sample_rates: Mapping[int, int]
    channels: Mapping[int, int]
    symbol_counts: Mapping[str, int]
    removed: Mapping[str, Counter[str]]
    findings: list[Finding]
    dropped_hours: str | None
    refusal: str | None

    def to_json(self) -> dict[str, Any]:
        corpus = self.corpus
        return {
            "format_version": FORMAT_VERSION,
            "read": corpus.rows_read,
            "kept": len(corpus.utterances),
            "can_train": self.refusal is None,
            "hours": self._seconds() / 3600,
            "hours_too_long": corpus.too_long_seconds / 3600,
            "speakers": self._speakers(),
            "durations": [{"from": a, "to": b, "clips": n} for a, b, n in self._histogram()],
            "sample_rates": dict(sorted(self.sample_rates.items())),
            "channels": dict(sorted(self.channels.items())),
            "alphabet": self._alphabet(),
            "text_casing": self.text.text_casing,
            "kept_punctuation": self.text.kept_punctuation,
            "removed": {kind: dict(each.most_common()) for kind, each in self.removed.items()},
            "warnings": [_finding_as_json(finding) for finding in self.findings],
            **skipped_rows_json(corpus),
        }

    def lines(self) -> Iterator[str]:
        """The verdict comes last, where it stays on the screen."""
        corpus = self.corpus
        if corpus.utterances:
            yield from self._overview()
        for finding in self.findings:
            yield f"Warning ({finding.count:,}). {finding.message}"
            for row, detail in finding.rows[:_EXAMPLES_SHOWN]:
                yield f"  {row.file}:{row.line}: {detail}"
            if finding.count > _EXAMPLES_SHOWN:
                yield f"  and {finding.count - _EXAMPLES_SHOWN:,} more"
            yield ""
        yield from skipped_rows_by_kind(corpus, "--report_file")
        yield row_counts(corpus, "kept")
        if self.dropped_hours:
            yield self.dropped_hours
        yield self.refusal or "Training can start" + (
            " without the rejected rows." if corpus.rejected else "."
        )

    def _overview(self) -> Iterator[str]:
        seconds = self._seconds()
        yield f"Audio         {seconds / 3600:,.2f} hours ({seconds:,.0f} s)"
        yield f"Speakers      {self._speakers() or 'not named'}"
        yield f"Sample rates  {_clips_by(self.sample_rates, ' Hz')}"
        yield f"Channels      {_clips_by(self.channels, '')}"
        yield ""
        yield "Durations"
        histogram = self._histogram()
        tallest = max(clips for _, _, clips in histogram)
        for low, high, clips in histogram:
            bar = "#" * -(-_BAR_WIDTH * clips // tallest)
            yield f"  {f'{low}-{high} s':>10} {clips:>9,}  {bar}".rstrip()
        yield ""
        yield f"Alphabet of {len(self.corpus.alphabet.symbols):,} symbols"
        yield from _counts_table(self._alphabet())
        if self.text.text_casing == "turkish":
            yield "Capitals are lowered as in Turkish: I to ı, and İ to i."
        if marks := self.text.kept_punctuation:
            yield f"Punctuation that is kept as letters: {' '.join(marks)}"
        if subwords := self.corpus.subwords:
            yield f"--subwords gives {len(subwords.symbols):,} labels"
        yield ""
        for kind, heading in _REMOVAL_HEADINGS.items():
            if counts := self.removed[kind]:
                yield heading
                yield from _counts_table(dict(counts.most_common(_REMOVALS_SHOWN)))
                if len(counts) > _REMOVALS_SHOWN:
                    yield f"  and {len(counts) - _REMOVALS_SHOWN:,} more"
                yield ""

    def _seconds(self) -> float:
        return sum(row.duration or 0.0 for row in self.corpus.utterances)

    def _speakers(self) -> int:
        return len({row.speaker for row in self.corpus.utterances if row.speaker})

    def _alphabet(self) -> dict[str, int]:
        return {s: self.symbol_counts.get(s, 0) for s in self.corpus.alphabet.symbols}

    def _histogram(self) -> list[tuple[int, int, int]]:
        """Clips in each range of seconds, up to the last range that has any."""
        seconds = np.fromiter((row.duration for row in self.corpus.utterances), float)
        counts = np.trim_zeros(np.histogram(seconds, _DURATION_EDGES)[0], "b").tolist()
        return list(zip(_DURATION_EDGES, _DURATION_EDGES[1:], counts, strict=False))


def _counts_table(counts: Mapping[str, int]) -> Iterator[str]:
    cells = [f"{symbol!r} {count:,}" for symbol, count in counts.items()]
    width = max(map(len, cells)) + 3
    for start in range(0, len(cells), per_line := max(_LINE_WIDTH // width, 1)):
        yield "  " + "".join(c.ljust(width) for c in cells[start : start + per_line]).rstrip()


def _clips_by(counts: Mapping[int, int], unit: str) -> str:
    return ", ".join(f"{value}{unit} ({clips:,})" for value, clips in sorted(counts.items()))


def _finding_as_json(finding: Finding) -> dict[str, Any]:
    rows = [
        {"file": row.file, "line": row.line, "audio": row.audio, "detail": detail}
        for row, detail in finding.rows
    ]
    return {"kind": finding.kind, "message": finding.message, "count": finding.count, "rows": rows}


@dataclass(frozen=True, kw_only=True)
class CheckConfig(CorpusConfig, EncoderFlags):
    """Checking."""

    files: tuple[str, ...] = setting(
        (), "Corpora to check: manifests or folders.", required=True, is_path=True
    )
    output_file: str | None = setting(
        None, "Write the kept rows here, as a manifest that every command reads.", is_output=True
    )
    report_file: str | None = setting(None, "Write the whole report here as JSON.", is_output=True)


def check(config: CheckConfig, encoder: EncoderConfig) -> Report:
    """Decode every clip, and write the files that the config names."""
    report = check_rows(read_rows(config.files, config), config, encoder)
    if config.output_file:
        write_json_lines(config.output_file, (row.to_json() for row in report.corpus.utterances))
    if config.report_file:
        write_json(config.report_file, report.to_json())
    return report


def check_rows(
    corpora: Corpora,
    config: CorpusConfig,
    encoder: EncoderConfig,
    cache: Cache | None = None,
    also_observe: Observer = lambda *_: None,
) -> Report:
    spelling = choose_spelling(config, transcripts(corpora))
    inspector, texts = Inspector(), TextInspector(spelling)
    sample_rates: collections.Counter[int] = collections.Counter()
    channels: collections.Counter[int] = collections.Counter()

    def observe(corpus_number: int, row: Utterance, clip: Clip, written: str) -> None:
        sample_rates[clip.sample_rate] += 1
        channels[clip.channels] += 1
        inspector.inspect(corpus_number, row, clip)
        texts.inspect(corpus_number, row, written)
        also_observe(corpus_number, row, clip, written)

    corpus = screen_for_training(corpora, config, encoder, spelling, cache, observe)
    return Report(
        corpus=corpus,
        text=spelling.text,
        sample_rates=sample_rates,
        channels=channels,
        symbol_counts=texts.symbol_counts,
        removed=texts.removed,
        findings=inspector.findings() + texts.findings(),
        dropped_hours=describe_dropped_hours(corpus, config),
        refusal=refusal_to_train(corpus, config),
    )
