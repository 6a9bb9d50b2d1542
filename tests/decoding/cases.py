"""Made-up model outputs, and slow but plain references for the decoders."""

import itertools
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.lm.build_lm import BuildLmConfig, build_lm
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.settings import TextConfig

ENGLISH = Alphabet(tuple(" abcdefghijklmnopqrstuvwxyz"))
FRAME_SECONDS = 0.02


def frames(script, alphabet=ENGLISH, doubt=1e-5):
    """A frame for each entry: a symbol, "_" for the blank, or a dict of their probabilities."""
    probs = np.full((len(script), alphabet.num_classes), doubt)
    for row, entry in zip(probs, script, strict=True):
        for symbol, prob in (entry if isinstance(entry, dict) else {entry: 1}).items():
            row[alphabet.blank if symbol == "_" else alphabet.ids[symbol]] = prob
    return np.log(probs / probs.sum(axis=1, keepdims=True)).astype(np.float32)


def random_frames(rng, count, alphabet, spread=2.0):
    logits = rng.normal(size=(count, alphabet.num_classes)) * spread
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


def decoder(alphabet=ENGLISH, **flags):
    return Decoder(alphabet, FRAME_SECONDS, DecoderConfig(**flags), TextConfig())


def every_path(log_probs, alphabet):
    """The text and log-probability of every path through the frames."""
    rows = log_probs.tolist()
    for path in itertools.product(range(alphabet.num_classes), repeat=len(rows)):
        labels = [label for label, _ in itertools.groupby(path) if label != alphabet.blank]
        log_prob = sum(row[label] for row, label in zip(rows, path, strict=True))
        yield " ".join(alphabet.decode(labels).split()), log_prob


def every_text(log_probs, alphabet):
    """The log-probability of every text, summed over its paths."""
    totals = defaultdict(float)
    for text, log_prob in every_path(log_probs, alphabet):
        totals[text] += math.exp(log_prob)
    return {text: math.log(total) for text, total in totals.items()}


def arpa_from(folder, sentences, alphabet=None, **flags):
    (folder / "text.txt").write_text("\n".join(sentences), encoding="utf-8")
    flags = {"lm_units": "words"} | flags
    config = BuildLmConfig(files=folder / "text.txt", lm_path=folder / "lm.arpa", **flags)
    build_lm(config, TextConfig(), alphabet)
    return config.lm_path


class Arpa:
    """An ARPA file, read and queried by the book."""

    def __init__(self, path):
        self.entries = {}
        for line in Path(path).read_text(encoding="utf-8").splitlines():
            if "\t" in line:
                log10, ngram, *backoff = line.split("\t")
                self.entries[tuple(ngram.split(" "))] = float(log10), float(*backoff)
        self.order = max(map(len, self.entries))
        self.words = [ngram[0] for ngram in self.entries if len(ngram) == 1]

    def log10(self, context, word):
        if (*context, word) in self.entries:
            return self.entries[(*context, word)][0]
        return self.entries.get(context, (0, 0))[1] + self.log10(context[1:], word)

    def sentence_log_prob(self, words):
        known = ("<s>", *(word if word in self.words else "<unk>" for word in words), "</s>")
        return math.log(10) * sum(self.log10(known[:i], known[i]) for i in range(1, len(known)))
