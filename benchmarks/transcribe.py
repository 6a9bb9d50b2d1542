"""How fast `transcribe` starts, runs once loaded, and keeps up with a stream."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from inference_setup import flag_parser, publish_report, read_clips, run_command

from deepspeech_tf.artifacts.export_folder import find_version, read_spec
from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.inference.recognizer import Recognizer
from deepspeech_tf.startup import use_onednn


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(seconds_of(work) for _ in range(repeats))


def stream_figures(recognizer: Recognizer, audio: np.ndarray) -> dict[str, float]:
    """Ten minutes in chunks of 0.1 s. The last minute should cost what the first does."""
    stream = recognizer.stream()
    chunks = np.resize(audio, (6000, recognizer.sample_rate // 10))
    costs = [seconds_of(lambda chunk=chunk: stream.feed(chunk)) * 1000 for chunk in chunks]
    return {
        "first_minute_ms_per_chunk": round(statistics.median(costs[:600]), 2),
        "last_minute_ms_per_chunk": round(statistics.median(costs[-600:]), 2),
    }


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--lm_path", help="Decode with this language model.")
    parser.add_argument("--repeats", type=int, default=5)
    flags = parser.parse_args()
    spec = read_spec(find_version(flags.export_dir))
    clips = read_clips(flags.files, spec.text)
    paths, audio_seconds = [clip.audio for clip in clips], sum(clip.duration for clip in clips)

    command = ("transcribe", f"--export_dir={flags.export_dir}", f"--lm_path={flags.lm_path or ''}")
    report = {
        "files": len(paths),
        "audio_seconds": round(audio_seconds, 1),
        "command_seconds_one_file": median_seconds(lambda: run_command(*command, paths[0]), 3),
        "command_seconds_all_files": median_seconds(lambda: run_command(*command, *paths), 3),
    }

    use_onednn(spec.model.gains_from_onednn)  # As the command does.
    recognizer = Recognizer(flags.export_dir, DecoderConfig(lm_path=flags.lm_path))
    report["first_call_seconds"] = seconds_of(lambda: recognizer.transcribe(paths[0]))
    joined = np.concatenate([load_audio(path, recognizer.sample_rate) for path in paths])
    ways = {
        "files_in_batches": lambda: list(recognizer.transcribe_many(paths)),
        "files_one_by_one": lambda: [recognizer.transcribe(path) for path in paths],
        "one_long_recording": lambda: recognizer.transcribe(joined),
    }
    report = {name: round(figure, 2) for name, figure in report.items()}
    report["times_real_time"] = {
        name: round(audio_seconds / median_seconds(work, flags.repeats))
        for name, work in ways.items()
    }
    if spec.model.can_stream:
        report["stream"] = stream_figures(recognizer, joined)
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
