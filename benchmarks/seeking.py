"""Five seconds from the end of a long recording beside five from its start, in each format."""

import argparse
import functools
import os
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from interleaving import median_seconds

from deepspeech_tf.data.audio import load_audio

RATE = 48000
FORMATS = {
    "mp3": ("mp3", "libmp3lame", {}),
    "raw_aac": ("adts", "aac", {}),
    "m4a": ("mp4", "aac", {}),
    "opus": ("ogg", "libopus", {}),
    "live_webm": ("webm", "libopus", {"live": "1"}),
}


def write_recording(path: Path, kind: str, minutes: int) -> None:
    """A minute of synthetic sound is encoded once, and its packets are repeated."""
    container, codec, options = FORMATS[kind]
    times = np.arange(60 * RATE) / RATE
    sound = np.sin(2 * np.pi * 200 * times + 90 * np.sin(times)) * np.sin(3 * times) ** 2 / 3
    sound += np.random.default_rng(0).normal(0, 0.01, len(times))
    frame = av.AudioFrame.from_ndarray(np.float32(sound)[None], format="flt", layout="mono")
    frame.rate, frame.pts = RATE, 0
    with av.open(path, "w", format=container, options=options) as output:
        stream = output.add_stream(codec, rate=RATE, layout="mono")
        encoded, position = [(bytes(p), p.duration) for p in stream.encode(frame)], 0
        while position < minutes * 60 * RATE:
            for content, duration in encoded:
                packet = av.Packet(content)
                packet.stream, packet.duration = stream, duration
                packet.time_base = Fraction(1, RATE)
                packet.pts = packet.dts = position
                output.mux(packet)
                position += duration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=120)
    parser.add_argument("--formats", default=",".join(FORMATS), help="default: %(default)s")
    arguments = parser.parse_args()
    for kind in arguments.formats.split(","):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["XDG_CACHE_HOME"] = cache = f"{folder}/cache"
            write_recording(path := Path(folder, kind), kind, arguments.minutes)
            spans = {
                name: functools.partial(load_audio, path, 16000, offset, 5.0)
                for name, offset in (("start", 0.0), ("end", 60.0 * arguments.minutes - 6))
            }
            started = time.perf_counter()
            spans["end"]()
            once = time.perf_counter() - started
            stored = sum(entry.stat().st_size for entry in Path(cache).glob("**/v*"))
            start, end = median_seconds(spans, 15).values()
        print(
            f"{kind}: start {1000 * start:.1f} ms, end {1000 * end:.1f} ms, {end / start:.2f}x; "
            f"prepared in {once:.2f} s and {stored / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    main()
