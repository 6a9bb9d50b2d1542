"""Time and peak memory of `build_lm`, on random text whose n-grams repeat less than real ones."""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from inference_setup import command_line, publish_report

VOCABULARY_SIZE = 200_000
SENTENCE_WORDS = 20
SENTENCES_PER_BLOCK = 10_000


def write_text(path: Path, words: int) -> None:
    """Words drawn one by one, with the frequencies of Zipf's law."""
    rng = np.random.default_rng(0)
    vocabulary = np.array([f"w{index:x}" for index in range(VOCABULARY_SIZE)], object)
    zipf = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    with path.open("w") as file:
        for first in range(0, words // SENTENCE_WORDS, SENTENCES_PER_BLOCK):
            shape = min(SENTENCES_PER_BLOCK, words // SENTENCE_WORDS - first), SENTENCE_WORDS
            block = rng.choice(vocabulary, shape, p=zipf / zipf.sum())
            file.writelines(" ".join(sentence) + "\n" for sentence in block)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=3_000_000)
    parser.add_argument("--arpa_order", type=int, default=3)
    parser.add_argument("--arpa_prune", default="")
    parser.add_argument("--report_file", help="Also write the figures here, as JSON.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        text, arpa = Path(folder, "text.txt"), Path(folder, "lm.arpa")
        write_text(text, flags.words)
        shape = f"--arpa_order={flags.arpa_order}", f"--arpa_prune={flags.arpa_prune}"
        started = time.perf_counter()
        command = command_line("build_lm", f"--files={text}", f"--lm_path={arpa}", *shape)
        subprocess.run(command, check=True)
        report = {
            "words": flags.words,
            "order": flags.arpa_order,
            "prune": flags.arpa_prune,
            "seconds": round(time.perf_counter() - started, 1),
            "peak_megabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024,
            "arpa_megabytes": arpa.stat().st_size >> 20,
        }
    publish_report(report, flags.report_file)


if __name__ == "__main__":
    main()
