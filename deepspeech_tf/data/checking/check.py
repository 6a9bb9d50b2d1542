"""Screening a corpus as training would, while taking stock of it."""

import collections

from deepspeech_tf.config.corpus import CheckConfig
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.data.checking.findings import Inspector
from deepspeech_tf.data.checking.report import Report
from deepspeech_tf.data.checking.text_findings import TextInspector
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.rejections import describe_dropped_hours, refusal_to_train
from deepspeech_tf.data.screening import screen_for_training
from deepspeech_tf.data.transcripts import read_rows, transcripts
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.files import write_json, write_json_lines
from deepspeech_tf.text.spelling import choose_spelling


def check(config: CheckConfig, encoder: EncoderConfig) -> Report:
    """Decode every clip, and write the files that the config names."""
    corpora = read_rows(config.files, config)
    spelling = choose_spelling(config, transcripts(corpora))
    inspector, texts = Inspector(), TextInspector(spelling)
    sample_rates: collections.Counter[int] = collections.Counter()
    channels: collections.Counter[int] = collections.Counter()

    def observe(corpus_number: int, row: Utterance, clip: Clip, written: str) -> None:
        sample_rates[clip.sample_rate] += 1
        channels[clip.channels] += 1
        inspector.inspect(corpus_number, row, clip)
        texts.inspect(corpus_number, row, written)

    corpus = screen_for_training(corpora, config, encoder, spelling, observe=observe)
    report = Report(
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
    if config.output_file:
        write_json_lines(config.output_file, (row.to_json() for row in corpus.utterances))
    if config.report_file:
        write_json(config.report_file, report.to_json())
    return report
