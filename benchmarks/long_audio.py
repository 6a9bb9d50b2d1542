"""Accuracy, memory and word times of `transcribe` on a corpus joined into long recordings, the
time to `search` them again, and how well `align` finds transcripts planted on the wrong clips.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from harness import flag_parser, publish_report, read_clips, run_command
from rapidfuzz.distance import Levenshtein

from deepspeech_tf.artifacts.export_folder import find_version, read_spec
from deepspeech_tf.data.audio import load_audio
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.error_rates import count_errors

_TOLERANCE_SECONDS = 0.1
_PLANTED, _SEARCHED = 10, 15


class Trial:
    def __init__(self, export_dir: str, files: str, folder: Path) -> None:
        spec = read_spec(find_version(export_dir))
        self.export_flag, self.folder = f"--export_dir={export_dir}", folder
        self.rate = spec.model.audio_sample_rate
        self.clips = read_clips(files, spec.text)

    def separate(self) -> dict[str, float]:
        run = run_command("transcribe", self.export_flag, *(clip.audio for clip in self.clips))
        texts = [line.partition("\t")[2].split() for line in run.stdout.splitlines()]
        references = [clip.text.split() for clip in self.clips]
        errors = sum(counts.errors for counts in map(count_errors, references, texts))
        return {"wer": round(errors / sum(map(len, references)), 4)}

    def joined(self, clips: list[Utterance], gap_seconds: float = 0) -> dict[str, float]:
        path, spans = self.folder / "joined.wav", []
        with soundfile.SoundFile(path, "w", self.rate, 1, "PCM_16") as file:
            for clip in clips:
                start = file.frames / self.rate
                file.write(load_audio(clip.audio, self.rate))
                spans.append((start, file.frames / self.rate))
                file.write(np.zeros(round(gap_seconds * self.rate)))
        run = run_command(
            "transcribe", self.export_flag, "--output_format=jsonl", "--speakers=2", path
        )
        words = json.loads(run.stdout)["words"]
        reference = " ".join(clip.text for clip in clips).split()
        return {
            "minutes": round(spans[-1][1] / 60, 1),
            "wer": round(count_errors(reference, [word["word"] for word in words]).rate, 4),
            "words_inside_own_clip": round(share_inside(words, clips, spans), 4),
            "seconds": round(run.seconds, 1),
            "peak_megabytes": round(run.peak_megabytes),
        }

    def searched(self) -> dict[str, float]:
        """Of the last joined recording. The detector makes no difference to a second search."""
        word = max(self.clips[0].text.split(), key=len)
        flags = (
            f"--files={self.folder / 'joined.wav'}",
            f"--words={word}",
            "--speech_detector=level",
        )
        first, second = (run_command("search", self.export_flag, *flags) for _ in range(2))
        return {
            "hits": len(second.stdout.splitlines()),
            "seconds_of_second_search": round(second.seconds, 1),
            "peak_megabytes": round(max(first.peak_megabytes, second.peak_megabytes)),
        }

    def planted_found(self, random: np.random.Generator) -> int:
        """Give clips another clip's transcript, of a length that cannot give it away."""
        texts = [clip.text for clip in self.clips]
        planted = set(random.choice(len(texts), _PLANTED, replace=False).tolist())
        rows = []
        for index, clip in enumerate(self.clips):
            text = clip.text
            if index in planted:
                others = sorted(
                    set(texts) - {text}, key=lambda t: (abs(len(t) - len(clip.text)), t)
                )
                text = others[random.integers(min(5, len(others)))]
            rows.append(json.dumps({"audio_filepath": clip.audio, "text": text}) + "\n")
        manifest = self.folder / "planted.jsonl"
        manifest.write_text("".join(rows))
        lines = run_command("align", self.export_flag, f"--files={manifest}").stdout.splitlines()
        scores = [json.loads(line)["score"] for line in lines]
        order = np.argsort([-np.inf if score is None else score for score in scores])
        return len(planted & set(order[:_SEARCHED].tolist()))


def share_inside(
    words: list[dict[str, Any]], clips: list[Utterance], spans: list[tuple[float, float]]
) -> float:
    """A word's clip is that of the reference word it lines up with. Extra words are outside."""
    reference = [
        (word, span) for clip, span in zip(clips, spans, strict=True) for word in clip.text.split()
    ]
    inside = []
    for edit in Levenshtein.opcodes([word for word, _ in reference], [w["word"] for w in words]):
        pairs = zip(
            reference[edit.src_start : edit.src_end],
            words[edit.dest_start : edit.dest_end],
            strict=False,
        )
        for (_, (start, end)), word in pairs:
            inside.append(max(start - word["start"], word["end"] - end) <= _TOLERANCE_SECONDS)
    return sum(inside) / max(len(words), 1)


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="Length of the long recording.")
    flags = parser.parse_args()
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        trial = Trial(flags.export_dir, flags.files, Path(folder))
        clips = trial.clips
        repeats = max(1, round(flags.minutes * 60 / sum(clip.duration for clip in clips)))
        shuffled = [clips[index] for index in random.permutation(len(clips))]
        report: dict[str, Any] = {
            "separate_files": trial.separate(),
            "joined": trial.joined(clips),
            "joined_and_repeated": trial.joined(clips * repeats),
            "searched": trial.searched(),
            "speakers_shuffled": trial.joined(shuffled),
            "shuffled_with_digital_silence": trial.joined(shuffled, gap_seconds=1),
            f"of_{_PLANTED}_planted_among_worst_{_SEARCHED}": trial.planted_found(random),
        }
    long, short = report["joined_and_repeated"], report["joined"]
    report["memory_ratio"] = round(long["peak_megabytes"] / short["peak_megabytes"], 2)
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
