"""Screening a corpus as training would, while taking stock of it."""

import collections

from deepspeech_tf.config.corpus import CheckConfig
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.data.checking.findings import Inspector
from deepspeech_tf.data.checking.report import Report
from deepspeech_tf.data.checking.text_findings import TextInspector
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.screening import (
    describe_dropped_hours,
    refusal_to_train,
    screen_for_training,
)
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.files import require_safe_outputs, write_json, write_json_lines
from deepspeech_tf.text.spelling import choose_spelling


def check(config: CheckConfig, encoder: EncoderConfig) -> Report:
    """Decode every clip, and write the files that the config names."""
    require_safe_outputs(vars(config), ["output_file", "report_file"], ["files"])
    spelling = choose_spelling(config)
    inspector, texts = Inspector(), TextInspector(spelling)
    sample_rates: collections.Counter[int] = collections.Counter()
    channels: collections.Counter[int] = collections.Counter()

    def observe(corpus_number: int, row: Utterance, clip: Clip, written: str) -> None:
        sample_rates[clip.sample_rate] += 1
        channels[clip.channels] += 1
        inspector.inspect(corpus_number, row, clip)
        texts.inspect(corpus_number, row, written)

    corpus = screen_for_training(config.files, config, encoder, spelling=spelling, observe=observe)
    report = Report(
        corpus=corpus,
        sample_rates=sample_rates,
        channels=channels,
        symbol_counts=texts.symbol_counts,
        removed=texts.removed,
        findings=inspector.findings() + texts.findings(),
        dropped_hours=describe_dropped_hours(corpus, config),
        refusal=refusal_to_train(corpus, config),
    )
    if config.output_file:
        write_json_lines(config.output_file, (row.to_json() for row in corpus.utterances))
    if config.report_file:
        write_json(config.report_file, report.to_json())
    return report
