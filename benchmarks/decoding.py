"""Speed and WER of each way of decoding, on one core. The acoustic model's time is left out."""

import argparse
import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from harness import publish_report, read_clips

from deepspeech_tf.acoustic import BestCheckpoint
from deepspeech_tf.decoding.alignment import align
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.settings import DEFAULT_BEAM_WIDTH, DecoderConfig
from deepspeech_tf.flag_parsing import parse
from deepspeech_tf.text.error_rates import ErrorCounts, count_errors

PIECE_SECONDS = 30


def ways_to_decode(given: DecoderConfig, words: Sequence[str]) -> dict[str, DecoderConfig]:
    ways = {"greedy": DecoderConfig(), "beam": DecoderConfig(beam_width=DEFAULT_BEAM_WIDTH)}
    if given.lm_path:
        ways["language_model"] = given
        ways["language_model_width_128"] = dataclasses.replace(given, beam_width=128)
    hot_words = f"{max(words, key=len)}:5", f"{' '.join(words[:2])}:10"
    ways["hot_words"] = dataclasses.replace(given, hot_words=hot_words)
    return ways


def cpu_seconds(work: Callable[[Any], object], inputs: Sequence[Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.thread_time()
        for each in inputs:
            work(each)
        times.append(time.thread_time() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Decoder flags may follow.")
    parser.add_argument("--checkpoint_dir", required=True)
    parser.add_argument("--files", required=True)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags, decoder_flags = parser.parse_known_args()
    model = BestCheckpoint(flags.checkpoint_dir)
    spec = model.spec
    alphabet, frame_seconds = spec.alphabet, spec.model.frame_seconds
    clips = read_clips(flags.files, spec.text)
    outputs = [(probs, clips[index].text) for index, probs in model.over_rows(clips, 16)]
    short = [log_probs for log_probs, _ in outputs]
    joined = np.concatenate(short)
    audio_seconds = len(joined) * frame_seconds
    long = np.array_split(joined, max(1, round(audio_seconds / PIECE_SECONDS)))

    def speed(work: Callable[[Any], object], inputs: Sequence[Any]) -> int:
        return round(audio_seconds / cpu_seconds(work, inputs, flags.repeats))

    report: dict[str, Any] = {"audio_seconds": round(audio_seconds), "frame_seconds": frame_seconds}
    given, words = parse(DecoderConfig, decoder_flags)[0], " ".join(c.text for c in clips).split()
    for name, config in ways_to_decode(given, words).items():
        decoder = Decoder(alphabet, frame_seconds, config, spec.text)
        errors = (count_errors(text.split(), decoder.best_text(p).split()) for p, text in outputs)
        report[name] = {
            "wer": round(sum(errors, ErrorCounts()).rate, 4),
            "times_real_time": speed(decoder.decode, short),
            f"times_real_time_in_{PIECE_SECONDS}_s_pieces": speed(decoder.decode, long),
        }
    spellable = [(p, "".join(c for c in text if not alphabet.unknown(c))) for p, text in outputs]
    report["alignment"] = {
        "times_real_time": speed(lambda pair: align(*pair, alphabet, frame_seconds), spellable)
    }
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
