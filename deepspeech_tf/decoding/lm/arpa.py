"""Writing an n-gram model as an ARPA file."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from deepspeech_tf.decoding.lm.kneser_ney import START_ID, Ngrams
from deepspeech_tf.files import atomic_file
from deepspeech_tf.progress import Progress

_LINES_PER_BLOCK = 50_000
_NEVER = -99.0


def write_arpa(
    path: str, model: Sequence[Ngrams], vocabulary: Sequence[str], comments: Iterable[str] = ()
) -> list[int]:
    """Write the kept n-grams, and return how many each order has."""
    sizes = [int(np.count_nonzero(ngrams.kept)) for ngrams in model]
    while len(sizes) > 2 and not sizes[-1]:  # KenLM needs a bigram section, even an empty one.
        sizes.pop()
    model, words = model[: len(sizes)], np.array(vocabulary, object)
    with atomic_file(path) as file, Progress("Writing", sum(sizes), "n-gram") as progress:
        file.writelines(comments)
        file.write("\\data\\\n")
        file.writelines(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
        for order, ngrams in enumerate(model, 1):
            file.write(f"\n\\{order}-grams:\n")
            for first in range(0, len(ngrams.kept), _LINES_PER_BLOCK):
                rows = first + np.flatnonzero(ngrams.kept[first : first + _LINES_PER_BLOCK])
                file.write("".join(_lines(model, order, rows, words)))
                progress.advance(len(rows))
        file.write("\n\\end\\\n")
    return sizes


def _lines(
    model: Sequence[Ngrams], order: int, rows: np.ndarray, words: np.ndarray
) -> Iterator[str]:
    log_probs = np.minimum(np.log10(model[order - 1].probabilities[rows], dtype=np.float64), 0)
    if order == 1:
        log_probs[rows == START_ID] = _NEVER
    columns, template = [], "%.7f\t" + " ".join(["%s"] * order)
    if order < len(model):
        columns.append(np.log10(model[order].context_backoffs[rows], dtype=np.float64).tolist())
        template += "\t%.7f"
    for ngrams in reversed(model[:order]):
        columns.insert(0, words[ngrams.tokens[rows]].tolist())
        rows = ngrams.contexts[rows]
    return map(f"{template}\n".__mod__, zip(log_probs.tolist(), *columns, strict=True))
