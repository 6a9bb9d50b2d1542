"""Screening a corpus as training would, while taking stock of it."""

import collections
import json

from deepspeech_tf.config.corpus import CheckConfig
from deepspeech_tf.config.encoder import EncoderConfig
from deepspeech_tf.data.checking.findings import Inspector
from deepspeech_tf.data.checking.report import Report
from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.screening import (
    describe_dropped_hours,
    refusal_to_train,
    screen_for_training,
)
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.files import atomic_file, require_safe_outputs, write_json
from deepspeech_tf.text.alphabet_file import read_alphabet


def check(config: CheckConfig, encoder: EncoderConfig) -> Report:
    """Decode every clip, and write the files that the config names."""
    require_safe_outputs(vars(config), ["output_file", "report_file"], ["files"])
    path = config.alphabet_config_path
    alphabet = read_alphabet(path, config.text_encoding) if path else None
    inspector = Inspector(alphabet)
    sample_rates: collections.Counter[int] = collections.Counter()
    channels: collections.Counter[int] = collections.Counter()

    def observe(corpus_number: int, row: Utterance, clip: Clip) -> None:
        sample_rates[clip.sample_rate] += 1
        channels[clip.channels] += 1
        inspector.inspect(corpus_number, row, clip)

    corpus = screen_for_training(config.files, config, encoder, alphabet=alphabet, observe=observe)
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
        with atomic_file(config.output_file) as file:
            for row in corpus.utterances:
                file.write(json.dumps(row.to_json(), ensure_ascii=False) + "\n")
    if config.report_file:
        write_json(config.report_file, report.to_json())
    return report
