"""Screening a corpus as training would, while taking stock of it."""

import collections
import json
import os
from collections.abc import Iterable

from deepspeech_tf.config.corpus import CheckConfig
from deepspeech_tf.data.checking.findings import Inspector
from deepspeech_tf.data.checking.report import Report
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.screening import (
    describe_dropped_hours,
    refusal_to_train,
    screen_for_training,
)
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.files import atomic_file, write_json


def check(config: CheckConfig) -> Report:
    """Decode every clip, and write the files that the config names."""
    _require_separate_files(config)
    inspector = Inspector()
    sample_rates: collections.Counter[int] = collections.Counter()
    channels: collections.Counter[int] = collections.Counter()

    def observe(corpus_number: int, row: Utterance, clip: Clip) -> None:
        sample_rates[clip.sample_rate] += 1
        channels[clip.channels] += 1
        inspector.inspect(corpus_number, row, clip)

    corpus = screen_for_training(config.files, config, config, observe=observe)
    report = Report(
        corpus=corpus,
        sample_rates=sample_rates,
        channels=channels,
        symbol_counts=inspector.symbol_counts,
        findings=inspector.findings(),
        dropped_hours=describe_dropped_hours(corpus, config),
        refusal=refusal_to_train(corpus, config),
    )
    if config.output_file:
        _write_manifest(corpus.utterances, config.output_file)
    if config.report_file:
        write_json(config.report_file, report.to_json())
    return report


def _require_separate_files(config: CheckConfig) -> None:
    taken = {os.path.realpath(path): "--files" for path in config.files}
    for flag, path in (
        ("--output_file", config.output_file),
        ("--report_file", config.report_file),
    ):
        if path and (other := taken.setdefault(os.path.realpath(path), flag)) != flag:
            raise UserError(f"{flag}={path} would overwrite {other}: choose another name.")


def _write_manifest(utterances: Iterable[Utterance], path: str) -> None:
    """NeMo's layout."""
    with atomic_file(path) as file:
        for row in utterances:
            entry = {"audio_filepath": row.audio, "duration": row.duration, "text": row.text}
            if row.offset is not None:
                entry["offset"] = row.offset
            file.write(json.dumps(entry, ensure_ascii=False) + "\n")
