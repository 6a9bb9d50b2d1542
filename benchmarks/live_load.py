"""Delay of live captions, and memory of `serve`, with many streams at real time on loopback.

Each stream speaks its own draw of clips, with pauses. A delta's delay runs from the moment that its
first letter was spoken, by the model's word times, to its arrival. It starts its own server, and
exits with 1 if a stream's text is not what the same audio gives alone.
"""

import asyncio
import base64
import json
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from harness import flag_parser, metric, publish_report, read_clips, running_server
from rapidfuzz.distance import Levenshtein
from websockets.asyncio.client import ClientConnection, connect

from deepspeech_tf.data.audio import load_row, resample
from deepspeech_tf.decoding.words import Transcript
from deepspeech_tf.inference.live.stream import Stream
from deepspeech_tf.inference.transcriber import Transcriber
from deepspeech_tf.serving.settings import ServeConfig
from deepspeech_tf.speech.turns import PauseRule
from deepspeech_tf.text.settings import TextConfig

_RATE = 24000
_PAUSE_SECONDS = 0.6, 1.2
_ROOM_NOISE = 1e-4
_IN_TIME_SECONDS = 0.5
_ROUNDING_SHARE = 0.02  # Of a stream's letters, which other sizes of model call may change.
_ROUNDS = 5


@dataclass
class Caller:
    samples: np.ndarray
    expected: list[Transcript]
    transcripts: list[str] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)


def make_streams(flags: Any) -> list[Caller]:
    config = ServeConfig(export_dir=flags.export_dir)
    transcriber = Transcriber(config)
    clips = read_clips(flags.files, TextConfig())
    streams = []
    for seed in range(flags.streams):
        random, parts = np.random.default_rng(seed), [np.zeros(0)]
        while sum(map(len, parts)) < flags.seconds * _RATE:
            parts.append(np.zeros(round(random.uniform(*_PAUSE_SECONDS) * _RATE)))
            parts.append(load_row(clips[random.integers(len(clips))], _RATE))
        audio = np.concatenate(parts)[: round(flags.seconds * _RATE)]
        audio = (audio + random.normal(0, _ROOM_NOISE, len(audio))).clip(-1, 1)
        samples = (audio * 32767).astype("<i2")
        alone = Stream(transcriber, PauseRule(config.pause_seconds))
        captions = [*alone.follow(resample(samples / 32768, _RATE, transcriber.sample_rate))]
        captions += alone.commit() if alone.turns.uncommitted_samples else []
        streams.append(Caller(samples, [c for c in captions if isinstance(c, Transcript)]))
    return streams


def spoken_at(transcript: Transcript, letter: int) -> float:
    """When the `letter`th letter was spoken, spaces not counted."""
    times = [
        moment
        for word in transcript.words
        for moment in np.linspace(word.start, word.end, len(word.word))
    ]
    return times[min(letter, len(times) - 1)]


async def speak(socket: ClientConnection, samples: np.ndarray, start: float, size: int) -> None:
    for first in range(0, len(samples), size):
        # A microphone hands a chunk over once all of it has been spoken.
        await asyncio.sleep(start + (first + size) / _RATE - time.perf_counter())
        audio = base64.b64encode(samples[first : first + size].tobytes()).decode()
        await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": audio}))
    for kind in ("commit", "clear"):
        await socket.send(json.dumps({"type": f"input_audio_buffer.{kind}"}))


async def receive(socket: ClientConnection, stream: Caller, start: float) -> None:
    letters = 0
    while (event := json.loads(await socket.recv()))["type"] != "input_audio_buffer.cleared":
        now, turn = time.perf_counter() - start, len(stream.transcripts)
        if "transcript" in event:
            stream.transcripts.append(event["transcript"])
            letters = 0
        elif "delta" in event and turn < len(stream.expected) and stream.expected[turn].words:
            stream.delays.append(now - spoken_at(stream.expected[turn], letters))
            letters += len(event["delta"].replace(" ", ""))


async def run_stream(port: int, stream: Caller, lateness: float, chunk_ms: int) -> None:
    await asyncio.sleep(lateness)
    async with connect(f"ws://127.0.0.1:{port}/v1/realtime", proxy=None) as socket:
        start, size = time.perf_counter(), _RATE * chunk_ms // 1000
        await asyncio.gather(
            speak(socket, stream.samples, start, size), receive(socket, stream, start)
        )


async def watch_memory(port: int, seconds: float) -> list[int]:
    megabytes = []
    for _ in range(_ROUNDS):
        await asyncio.sleep(seconds / _ROUNDS)
        resident = await asyncio.to_thread(metric, port, "process_resident_memory_bytes")
        megabytes.append(round(resident / 2**20))
    return megabytes


async def measure(port: int, streams: list[Caller], flags: Any) -> dict[str, Any]:
    cpu_before, started = metric(port, "process_cpu_seconds_total"), time.perf_counter()
    megabytes, *_ = await asyncio.gather(
        watch_memory(port, flags.seconds),
        *(
            run_stream(port, stream, number / len(streams), flags.chunk_ms)
            for number, stream in enumerate(streams)
        ),
    )
    cores = (metric(port, "process_cpu_seconds_total") - cpu_before) / (
        time.perf_counter() - started
    )
    delays = np.array([delay for stream in streams for delay in stream.delays])
    if not len(delays):
        sys.exit("No delta came: give a corpus that the model can transcribe.")
    differences = [
        Levenshtein.normalized_distance(
            "|".join(stream.transcripts), "|".join(each.text for each in stream.expected)
        )
        for stream in streams
    ]
    return {
        "streams": len(streams),
        "turns": sum(len(stream.transcripts) for stream in streams),
        "deltas": len(delays),
        "percent_within_half_a_second": round(100 * np.mean(delays <= _IN_TIME_SECONDS), 1),
        "delay_ms": {f"p{p}": round(1000 * np.percentile(delays, p)) for p in (50, 95, 99)},
        "streams_with_identical_text": differences.count(0),
        "mixed_up_streams": sum(difference > _ROUNDING_SHARE for difference in differences),
        "server_cores": round(cores, 2),
        "megabytes_after_each_fifth": megabytes,
    }


def main() -> None:
    parser = flag_parser(__doc__)
    parser.add_argument("--streams", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=120, help="The length of each stream.")
    parser.add_argument("--chunk_ms", type=int, default=100, help="The audio in each append.")
    flags = parser.parse_args()
    streams = make_streams(flags)
    with running_server(
        f"--export_dir={flags.export_dir}", f"--max_streams={flags.streams}"
    ) as port:
        report = asyncio.run(measure(port, streams, flags))
    publish_report(report, flags.report_file)
    sys.exit(report["mixed_up_streams"] > 0)


if __name__ == "__main__":
    main()
