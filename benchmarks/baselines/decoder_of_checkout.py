"""Times the decoder of whichever checkout is on PYTHONPATH, for `beam_search.py`."""

import json
import pickle
import sys
import time
from pathlib import Path

import numpy as np

from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.evaluation.tune_lm import search_weights
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.error_rates import count_errors
from deepspeech_tf.text.settings import TextConfig

TUNING_SECONDS = 7 * 60


def main() -> None:
    symbols, frame_seconds, weights, heard = pickle.loads(Path(sys.argv[1]).read_bytes())
    decoder = Decoder(Alphabet(symbols), frame_seconds, DecoderConfig(**weights), TextConfig())
    ends = np.cumsum([len(log_probs) * frame_seconds for log_probs, _ in heard])

    def tuning_errors(alpha: float, beta: float) -> int:
        tried, sample = decoder.with_weights(alpha, beta), heard[: sum(ends < TUNING_SECONDS) + 1]
        return sum(count_errors(t.split(), tried.best_text(p).split()).errors for p, t in sample)

    started = time.process_time()
    if sys.argv[2] == "tune":
        alpha, beta = search_weights(tuning_errors)
        report = {"cpu_seconds": time.process_time() - started, "alpha": alpha, "beta": beta}
    else:
        pairs = [(text.split(), decoder.decode(p).text.split()) for p, text in heard]
        report = {"times_real_time": ends[-1] / (time.process_time() - started)}
        report["wer"] = sum(count_errors(*p).errors for p in pairs) / sum(len(t) for t, _ in pairs)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
