"""Makes the demo's corpus with espeak-ng: `python -m deepspeech_tf.demo.generate FOLDER`.

The shipped recordings came from espeak-ng 1.51. No two parts share a sentence or a voice.
"""

import dataclasses
import io
import itertools
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr

from deepspeech_tf.demo.corpus import PARTS, SAMPLE_RATE, Clip, pack

_SEED = 1
_ROOM = "kitchen|garden|office|garage|bedroom"
_DIGIT = "one|two|three|four|five|six|seven|eight|nine"
# A sentence takes one word from each slot of a pattern. An empty choice skips the slot.
_PATTERNS = (
    f"please| turn|switch on|off the {_ROOM} light|fan|radio|heater",
    f"please| open|close|lock the {_ROOM} door|window now|",
    f"is the {_ROOM} light|fan|radio|heater on|off now|",
    f"play music|news in the {_ROOM} now|please|",
    f"wait twenty|thirty|forty {_DIGIT} minutes|seconds",
    f"call {_DIGIT} {_DIGIT} {_DIGIT}",
)
# Clips of each pattern. A pattern with too few sentences has some spoken by several voices.
_CLIPS_PER_PATTERN = {"train": 72, "dev": 7, "test": 12}
# espeak-ng's voice variants, without its robots, its whispers and the near twins of others.
_VOICES = (
    "Alex Alicia Andrea Andy Annie Denis Diogo Gene Henrique Hugo Jacky Lee Mario Michael Mike "
    "Nguyen adam anika antonio aunty belinda benjamin boris caleb david ed edward f1 f2 f3 f4 f5 "
    "grandma grandpa gustave iven john klatt linda m1 m2 m3 m4 m5 m6 m7 m8 max michel miguel "
    "norbert pablo paul pedro quincy rob robert sandro shelby steph travis victor zac"
)
_HELD_OUT_VOICES = {"dev": 7, "test": 9}
_ACCENTS = ("en-us", "en-gb", "en-gb-x-rp")


@dataclasses.dataclass(frozen=True)
class Prompt:
    """What to say, and how."""

    text: str
    voice: str
    accent: str
    words_per_minute: int
    pitch: int
    peak: float


def write_prompts(seed: int = _SEED) -> dict[str, list[Prompt]]:
    rng = random.Random(seed)
    voices = _share_out(_VOICES.split(), _HELD_OUT_VOICES, rng)
    held_out = {part: _CLIPS_PER_PATTERN[part] for part in ("dev", "test")}
    texts: dict[str, list[str]] = {part: [] for part in PARTS}
    for pattern in _PATTERNS:
        for part, sentences in _share_out(_sentences(pattern), held_out, rng).items():
            texts[part] += itertools.islice(itertools.cycle(sentences), _CLIPS_PER_PATTERN[part])
    return {
        part: [
            Prompt(
                text,
                voice,
                accent=rng.choice(_ACCENTS),
                words_per_minute=rng.randint(150, 200),
                pitch=rng.randint(30, 70),
                peak=rng.uniform(0.2, 0.7),
            )
            for text, voice in zip(
                rng.sample(texts[part], len(texts[part])), itertools.cycle(voices[part])
            )
        ]
        for part in PARTS
    }


def speak(prompt: Prompt) -> Clip:
    voice = f"{prompt.accent}+{prompt.voice}"
    manner = ["-v", voice, "-s", str(prompt.words_per_minute), "-p", str(prompt.pitch)]
    # Half the usual amplitude, at which some voices clip, and no pause after the sentence.
    command = ["espeak-ng", "--stdout", "-a", "50", "-z", *manner, prompt.text]
    wav = subprocess.run(command, check=True, capture_output=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    samples = soxr.resample(samples, rate, SAMPLE_RATE)
    samples *= prompt.peak / np.abs(samples).max()
    return Clip(prompt.text, prompt.voice, np.pad(samples, SAMPLE_RATE // 20))


def _sentences(pattern: str) -> list[str]:
    slots = [slot.split("|") for slot in pattern.split()]
    return [" ".join(filter(None, words)) for words in itertools.product(*slots)]


def _share_out(
    items: list[str], held_out: dict[str, int], rng: random.Random
) -> dict[str, list[str]]:
    """So many random items for each held-out part, and the rest for training."""
    shuffled = iter(rng.sample(items, len(items)))
    shares = {part: list(itertools.islice(shuffled, count)) for part, count in held_out.items()}
    return {**shares, "train": list(shuffled)}


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    if not shutil.which("espeak-ng"):
        sys.exit("error: espeak-ng is missing: install it with your system's package manager.")
    for name, prompts in write_prompts().items():
        pack([speak(prompt) for prompt in prompts], Path(sys.argv[1]), name)
