"""`transcribe` and the live socket on noisy interviews, beside the same turns cut perfectly.

It also measures who is said to speak, the words found in noise, and the detector's speed.
"""

import base64
import csv
import itertools
import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from harness import flag_parser, publish_report, read_clips, run_command, running_server
from rapidfuzz.distance import Levenshtein
from websockets.sync.client import connect

from deepspeech_tf.acoustic import Export
from deepspeech_tf.data.audio import load_audio, load_row
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.words import Transcript, Word
from deepspeech_tf.speech.activity import detect
from deepspeech_tf.speech.choice import open_detector
from deepspeech_tf.speech.cutter import cut
from deepspeech_tf.speech.voices import Voices

_RATE, _SECONDS, _MOST_WORDS = 16000, 100, 24
_LEVEL, _SECOND_SPEAKER_DB, _CROSSTALK = 0.04, -4, 0.15


class Turn(NamedTuple):
    start: int
    samples: np.ndarray
    speaker: int
    text: str


def take_turns(speakers: Sequence[list[Utterance]], random: np.random.Generator) -> Iterator[Turn]:
    """Two people in turn, with gaps of 0.05 to 0.8 s, and 0.1 s of each clip's own silence."""
    start = _RATE
    for number, clip in enumerate(itertools.chain.from_iterable(zip(*speakers, strict=False))):
        samples = load_row(clip, _RATE)
        power = np.convolve(samples**2, np.ones(_RATE // 50), "same")
        first, *_, last = np.flatnonzero(power > power.max() / 1000)
        samples = samples[max(first - _RATE // 10, 0) : last + _RATE // 10]
        gain = _LEVEL * 10 ** (number % 2 * _SECOND_SPEAKER_DB / 20) / samples.std()
        yield Turn(start, gain * samples, number % 2, clip.text)
        start += len(samples) + round(random.uniform(0.05, 0.8) * _RATE)
        if start > _SECONDS * _RATE:
            return


def record(turns: list[Turn], noise: np.ndarray, decibels: float, channels: int) -> np.ndarray:
    """With two channels, each speaker has a microphone that also hears the other."""
    audio = np.zeros((turns[-1].start + len(turns[-1].samples) + _RATE, channels))
    for turn in turns:
        shares = [1 if channels == 1 or c == turn.speaker else _CROSSTALK for c in range(channels)]
        audio[turn.start :][: len(turn.samples)] += np.outer(turn.samples, shares)
    noise = np.resize(noise, audio.shape[::-1]).T
    return audio + _LEVEL * 10 ** (-decibels / 20) * noise / noise.std()


def transcribed(*arguments: object) -> list[dict[str, Any]]:
    run = run_command("transcribe", "--output_format=jsonl", *arguments)
    return list(map(json.loads, run.stdout.splitlines()))


def live_text(port: int, file: Path) -> str:
    data, texts = soundfile.read(file, dtype="int16")[0].tobytes(), []
    audio_input = {"format": {"type": "audio/pcm", "rate": _RATE}}
    events: list[dict[str, Any]] = [
        {"type": "session.update", "session": {"audio": {"input": audio_input}}},
        {"type": "input_audio_buffer.append", "audio": base64.b64encode(data).decode()},
        {"type": "input_audio_buffer.commit"},
        {"type": "input_audio_buffer.clear"},
    ]
    with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None, ping_interval=None) as socket:
        for event in events:
            socket.send(json.dumps(event))
        while not (event := json.loads(socket.recv()))["type"].endswith("cleared"):
            texts.append(event.get("transcript") or "")
    return " ".join(texts)


def wer(interviews: Sequence[list[Turn]], texts: Sequence[str]) -> float:
    said = [" ".join(turn.text for turn in turns).split() for turns in interviews]
    errors = sum(map(Levenshtein.distance, said, map(str.split, texts)))
    return round(errors / sum(map(len, said)), 4)


def rightly_assigned(pairs: Sequence[tuple[object, object]]) -> int:
    """Of (true speaker, given speaker), how many agree under the best matching of their names."""
    true, given = (list(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
    given += [None] * (len(true) - len(given))
    matchings = (set(zip(true, order, strict=False)) for order in itertools.permutations(given))
    return max(sum(pair in matching for pair in pairs) for matching in matchings)


def speaker_share(interviews: Sequence[list[Turn]], results: Sequence[dict[str, Any]]) -> float:
    right = total = 0
    for turns, result in zip(interviews, results, strict=True):
        starts = [turn.start / _RATE for turn in turns[1:]]
        owners = (np.searchsorted(starts, (w["start"] + w["end"]) / 2) for w in result["words"])
        pairs = [
            (turns[n].speaker, w["speaker"]) for n, w in zip(owners, result["words"], strict=True)
        ]
        right, total = right + rightly_assigned(pairs), total + len(pairs)
    return round(right / total, 4)


def interview_figures(
    flags: Sequence[str], interviews: list[list[Turn]], noises: list[np.ndarray], decibels: float
) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        wholes, stereo, clips = [], [], []
        for number, (turns, noise) in enumerate(zip(interviews, noises, strict=True)):
            for files, channels in ((stereo, 2), (wholes, 1)):
                files.append(Path(name, f"{number}-{channels}.wav"))
                soundfile.write(files[-1], audio := record(turns, noise, decibels, channels), _RATE)
            for turn in turns:
                clips.append(Path(name, f"{number}-at-{turn.start}.wav"))
                soundfile.write(clips[-1], audio[turn.start :][: len(turn.samples)], _RATE)
        heard = iter(perfect_texts(flags[0], clips))
        perfect = [" ".join(itertools.islice(heard, len(turns))) for turns in interviews]
        results = transcribed(*flags, "--speakers=2", *wholes)
        with running_server(*flags) as port:
            live = [live_text(port, file) for file in wholes]
        by_channel = transcribed(*flags, "--channel=each", *stereo)
    return {
        "wer_of_perfect_cuts": wer(interviews, perfect),
        "wer_of_files": wer(interviews, [result["text"] for result in results]),
        "wer_live": wer(interviews, live),
        "wer_by_channel": wer(interviews, [result["text"] for result in by_channel]),
        "right_by_channel": speaker_share(interviews, by_channel),
        "right_by_voice": speaker_share(interviews, results),
    }


def perfect_texts(export_flag: str, clips: Sequence[Path]) -> Iterator[str]:
    """Each clip goes through the model whole, as in `evaluate`."""
    export = Export(export_flag.partition("=")[2])
    spec, model = export.spec, export.load()
    decoder = Decoder(spec.alphabet, spec.model.frame_seconds, export.decoder, spec.text)
    for clip in clips:
        yield decoder.best_text(
            model.log_probs([load_audio(clip, spec.model.audio_sample_rate)])[0]
        )


def meeting_figures(export: Export, name: str | None, folder: Path) -> dict[str, float]:
    """The detector alone, on the true words, whose times are in NAME.words.csv beside NAME.opus."""
    detector, rate = (
        open_detector(name, export.speech_detector),
        export.spec.model.audio_sample_rate,
    )
    kept = right = total = 0
    seconds = cpu_seconds = 0.0
    for table in sorted(folder.glob("*.words.csv")):
        with table.open() as file:
            rows = list(csv.DictReader(file))
        words = tuple(Word(row["word"], float(row["start"]), float(row["end"]), 1) for row in rows)
        audio = load_audio(str(table).replace(".words.csv", ".opus"), rate)
        started = time.process_time()
        heard = list(detect([audio], detector, rate))
        segments = list(cut(heard, export.spec.model))
        seconds, cpu_seconds = (
            seconds + len(audio) / rate,
            cpu_seconds + time.process_time() - started,
        )
        middles = [min((word.start + word.end) / 2 * rate, len(audio) - 1) for word in words]
        kept += sum(any(0 <= at - s.start < len(s.samples) for s in segments) for at in middles)
        total += len(words)
        voices, true = Voices(rate), [row["speaker"] for row in rows]
        list(voices.watch(heard))
        given = voices.labelled(Transcript("", words), len(set(true))).words
        right += rightly_assigned([(a, b.speaker) for a, b in zip(true, given, strict=True)])
    return {
        "words_kept": round(kept / total, 4),
        "right_by_voice": round(right / total, 4),
        "times_real_time": round(seconds / cpu_seconds),
    }


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--speech_detector", choices=("pyannote", "level"))
    parser.add_argument("--pairs", type=int, default=4, help="Interviews in each condition.")
    parser.add_argument("--noises", nargs="*", default=[], help="Recordings to mix in, in turn.")
    parser.add_argument("--nonspeech", help="A folder of music and noise.")
    parser.add_argument("--meetings", type=Path, help="A folder of meetings with timed words.")
    given = parser.parse_args()
    export, random = Export(given.export_dir), np.random.default_rng(0)
    flags = [f"--export_dir={given.export_dir}"]
    flags += [f"--speech_detector={given.speech_detector}"] * bool(given.speech_detector)
    clips = [
        c for c in read_clips(given.files, export.spec.text) if c.text.count(" ") < _MOST_WORDS
    ]
    speakers = [[c for c in clips if c.speaker == s] for s in sorted({c.speaker for c in clips})]
    interviews = [list(take_turns(speakers[2 * n :][:2], random)) for n in range(given.pairs)]
    kinds = {"hiss": [random.normal(size=3 * _SECONDS * _RATE)]}
    kinds["noise"] = [load_audio(file, _RATE) for file in given.noises]
    report: dict[str, Any] = {"words": sum(len(t.text.split()) for i in interviews for t in i)}
    for (kind, noises), decibels in itertools.product(kinds.items(), (30, 20)):
        if noises and interviews:
            each = list(itertools.islice(itertools.cycle(noises), len(interviews)))
            report[f"{kind} {decibels} dB down"] = interview_figures(
                flags, interviews, each, decibels
            )
    if given.nonspeech:
        results = transcribed(*flags, given.nonspeech)
        minutes = sum(soundfile.info(result["audio"]).duration for result in results) / 60
        words = sum(len(result["words"]) for result in results)
        report["nonspeech"] = {"words": words, "words_a_minute": round(words / minutes, 2)}
    if given.meetings:
        report["meetings"] = meeting_figures(export, given.speech_detector, given.meetings)
    publish_report(report, given.report_file)


if __name__ == "__main__":
    main()
