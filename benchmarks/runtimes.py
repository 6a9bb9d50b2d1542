"""One model as a SavedModel, as ONNX and as int8: start, speed, size, errors, and sherpa-onnx."""

import argparse
import functools
import tempfile
from pathlib import Path
from typing import Any

import sherpa_onnx
from harness import median_seconds, publish_report, read_clips, run_command

from deepspeech_tf import Recognizer
from deepspeech_tf.artifacts.export_folder import read_spec
from deepspeech_tf.data.audio import load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.evaluation.results import Group, UtteranceResult
from deepspeech_tf.startup import use_onednn

FORMATS = {
    "saved_model": [],
    "onnx": ["--export_format=onnx"],
    "int8": ["--export_format=onnx", "--quantize=int8"],
}


def error_rates(clips: list[Utterance], texts: list[str]) -> dict[str, float]:
    results = [UtteranceResult.compare(*pair, None) for pair in zip(clips, texts, strict=True)]
    total = Group.of("all", results)
    return {"wer": round(total.word_errors.rate, 4), "cer": round(total.character_errors.rate, 4)}


def sherpa_texts(version: Path, clips: list[Utterance]) -> list[str]:
    recognizer = sherpa_onnx.OfflineRecognizer.from_omnilingual_asr_ctc(
        model=str(version / "model.onnx"), tokens=str(version / "tokens.txt")
    )
    streams = [recognizer.create_stream() for _ in clips]
    for clip, stream in zip(clips, streams, strict=True):
        stream.accept_waveform(16000, load_row(clip, 16000))
        recognizer.decode_stream(stream)
    return [" ".join(stream.result.text.split()) for stream in streams]


def measure(versions: dict[str, Path], flags: argparse.Namespace) -> dict[str, Any]:
    spec = read_spec(versions["onnx"])
    clips = read_clips(flags.files, spec.text)
    paths, timed = [clip.audio for clip in clips], clips[: flags.timed_clips]
    commands = {
        name: functools.partial(run_command, "transcribe", f"--export_dir={version}", paths[0])
        for name, version in versions.items()
    }
    first = median_seconds(commands, flags.rounds)

    use_onednn(spec.model.gains_from_onednn)  # As the command does.
    recognizers = {name: Recognizer(version) for name, version in versions.items()}

    def transcribe(name: str, count: int) -> list[str]:
        return [each.text for each in recognizers[name].transcribe_many(paths[:count])]

    passes = {name: functools.partial(transcribe, name, len(timed)) for name in versions}
    seconds = median_seconds(passes, flags.rounds)
    report = {}
    for name, version in versions.items():
        size = sum(path.stat().st_size for path in version.rglob("*") if path.is_file())
        report[name] = {
            "megabytes": round(size / 1e6, 2),
            "seconds_to_first_transcript": round(first[name], 2),
            "times_real_time": round(sum(clip.duration for clip in timed) / seconds[name], 1),
        }
        if name in flags.scored:
            report[name] |= error_rates(clips, transcribe(name, len(clips)))
        if name != "saved_model" and flags.sherpa:
            report[name]["in_sherpa"] = error_rates(clips, sherpa_texts(version, clips))
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint_dir", required=True)
    parser.add_argument("--files", required=True, help="A corpus with one clip in each file.")
    parser.add_argument("--exports_dir", help="Keep the exports here, and use them again.")
    parser.add_argument("--timed_clips", type=int, help="Time only so many of the clips.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scored", nargs="*", default=[*FORMATS], choices=FORMATS)
    parser.add_argument("--sherpa", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        versions = {name: Path(flags.exports_dir or scratch, name, "1") for name in FORMATS}
        for name, version in versions.items():
            if not version.exists():
                run = f"--checkpoint_dir={flags.checkpoint_dir}"
                to = f"--export_dir={version.parent}"
                run_command("export", run, to, "--speech_detector=level", *FORMATS[name])
        publish_report(measure(versions, flags), flags.report_file)


if __name__ == "__main__":
    main()
