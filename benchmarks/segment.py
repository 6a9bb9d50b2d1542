"""What `segment` keeps of a long recording with a loose transcript, and its time and memory.

The clips of a corpus are joined in order. Some sentences are left out of the transcript, and a few
that nobody spoke are put in. The model's output is stored under --cache_dir on the first run, so
that the timed runs measure all but the model's own pass.
"""

import bisect
import functools
import hashlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from inference_setup import flag_parser, publish_report, read_clips

from deepspeech_tf.acoustic import load_runtime
from deepspeech_tf.artifacts.export_folder import find_version, read_spec
from deepspeech_tf.cli.segment import COMMAND
from deepspeech_tf.data.audio import load_row, stream_row
from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.inference import transcriber
from deepspeech_tf.inference.settings import ExportedModelConfig
from deepspeech_tf.storage.atomic import atomic_file
from deepspeech_tf.text.error_rates import count_errors

_REMOVED_SHARE, _INSERTED = 0.05, 6
_CHILD = "--as_child"


class CachedModel:
    """Stands in for an export, and loads the real one only for a clip that is new."""

    def __init__(self, cache_dir: str, version: Path, *settings: Any, **options: bool) -> None:
        self._folder, self._name = Path(cache_dir), os.fsencode(version.resolve())
        self._load = functools.cache(lambda: load_runtime(version, *settings, **options))
        self._lock = threading.Lock()

    def log_probs(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        paths = [self._folder / hashlib.sha1(self._name + c.tobytes()).hexdigest() for c in clips]
        if new := {p: clip for p, clip in zip(paths, clips, strict=True) if not p.exists()}:
            with self._lock:
                model = self._load()
            for path, result in zip(new, model.log_probs([*new.values()]), strict=True):
                with atomic_file(path, binary=True) as file:
                    np.save(file, result)
        return [np.load(path) for path in paths]


def use_cache(cache_dir: str) -> None:
    transcriber.load_runtime = functools.partial(CachedModel, cache_dir)


class Trial:
    def __init__(self, flags: Any, folder: Path) -> None:
        spec = read_spec(find_version(flags.export_dir))
        self.flags, self.folder, self.rate = flags, folder, spec.model.audio_sample_rate
        corpus, audio, self.edges = read_clips(flags.files, spec.text), [], [0.0]
        while self.edges[-1] < 60 * flags.minutes:
            audio.append(load_row(corpus[len(audio)], self.rate))
            self.edges.append(self.edges[-1] + len(audio[-1]) / self.rate)
        # Whole seconds, so that each repeat is cut into the same clips for the model.
        self.audio = np.concatenate([*audio, np.zeros(-sum(map(len, audio)) % self.rate, "f4")])
        self.clips, count = corpus[: len(audio)], len(audio)
        random = np.random.default_rng(flags.seed)
        self.removed = set(random.choice(count, round(_REMOVED_SHARE * count), replace=False))
        self.inserted = [corpus[i].text for i in random.permutation(len(corpus)) if i >= count]
        del self.inserted[_INSERTED:]
        sentences = [c.text for i, c in enumerate(self.clips) if i not in self.removed]
        self.words = sum(len(sentence.split()) for sentence in sentences)
        for sentence in self.inserted:
            sentences.insert(random.integers(len(sentences) + 1), sentence)
        self.transcript = " ".join(sentences)

    def segment(self, repeats: int) -> tuple[list[Utterance], dict[str, float]]:
        recording, manifest = self.folder / "joined.wav", self.folder / "joined.jsonl"
        with soundfile.SoundFile(recording, "w", self.rate, 1, "PCM_16") as file:
            for _ in range(repeats):
                file.write(self.audio)
        text = " ".join([self.transcript] * repeats)
        manifest.write_text(json.dumps({"audio_filepath": str(recording), "text": text}))
        for run in ("filling", "timed"):
            output = self.folder / f"{run}-{repeats}.jsonl"
            flags = [f"--export_dir={self.flags.export_dir}", f"--files={manifest}"]
            command = [sys.executable, __file__, _CHILD, self.flags.cache_dir, *flags]
            figures = subprocess.check_output([*command, f"--output_file={output}"])
        rows = list(read_corpus([output], ReadingConfig()))
        kept = sum(len(row.text.split()) for row in rows) / (repeats * self.words)
        return rows, {"words_kept": round(kept, 4), **json.loads(figures)}

    def wrongly_kept(self, rows: list[Utterance]) -> dict[str, float]:
        spoken = trigrams(" ".join(clip.text for clip in self.clips))
        in_rows = set().union(*(trigrams(row.text) for row in rows))
        unwritten = [self.edges[index : index + 2] for index in self.removed]
        covered = sum(
            max(0, min(end, row.offset + row.duration) - max(start, row.offset))
            for (start, end), row in itertools.product(unwritten, rows)
        )
        return {
            "inserted_sentences": len(self.inserted),
            "inserted_kept": sum(bool(trigrams(s) - spoken & in_rows) for s in self.inserted),
            "unwritten_kept": round(covered / sum(end - start for start, end in unwritten), 4),
        }

    def error_rates(self, rows: list[Utterance]) -> dict[str, float]:
        model = transcriber.Transcriber(ExportedModelConfig(export_dir=self.flags.export_dir))

        def wer(clips: list[Utterance]) -> float:
            heard = model.transcribe_each(stream_row(clip, self.rate) for clip in clips)
            pairs = [(c.text.split(), t.text.split()) for c, t in zip(clips, heard, strict=True)]
            errors = sum(count_errors(*pair).errors for pair in pairs)
            return round(errors / sum(len(words) for words, _ in pairs), 4)

        count = bisect.bisect_left(self.edges, 60 * self.flags.wer_minutes, hi=len(self.clips))
        rows = [row for row in rows if row.offset + row.duration / 2 < self.edges[count]]
        return {"wer_on_rows": wer(rows), "wer_on_clips": wer(self.clips[:count])}


def trigrams(text: str) -> set[tuple[str, ...]]:
    words = text.split()
    return set(zip(words, words[1:], words[2:], strict=False))


def run_as_child(cache_dir: str, *flags: str) -> None:
    use_cache(cache_dir)
    if status := COMMAND.run(flags):
        sys.exit(status)
    # getrusage would report the parent's peak, which a child inherits.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    seconds = sum(os.times()[:2])
    print(json.dumps({"cpu_seconds": round(seconds, 1), "peak_megabytes": int(peak) // 1024}))


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--cache_dir", required=True, help="Where the model's output is stored.")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--repeats", type=int, default=10, help="For the long run; 1 skips it.")
    parser.add_argument("--wer_minutes", type=float, default=60, help="Costs two model passes.")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    use_cache(flags.cache_dir)
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(flags, Path(folder))
        rows, report = trial.segment(1)
        report = {"minutes": round(trial.edges[-1] / 60, 1), "rows": len(rows), **report}
        report |= trial.wrongly_kept(rows) | (trial.error_rates(rows) if flags.wer_minutes else {})
        if flags.repeats > 1:
            report["repeated"] = {"repeats": flags.repeats, **trial.segment(flags.repeats)[1]}
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    run_as_child(*sys.argv[2:]) if sys.argv[1:2] == [_CHILD] else main()
