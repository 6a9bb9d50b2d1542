"""Running a build's models over its sets. The results are kept, so a restart repeats none."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from deepspeech_tf.acoustic import AcousticModel, BestCheckpoint, Export
from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.decoding.settings import DecoderConfig
from deepspeech_tf.evaluation.evaluate import find_leaks, text_loss
from deepspeech_tf.evaluation.results import Evaluation, UtteranceResult
from deepspeech_tf.evaluation.settings import ScoringConfig
from deepspeech_tf.storage.cache import Cache, digest, stamp_of
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

# With so few, resampling them says nothing about chance.
FEWEST_ROWS_TO_COMPARE = 10


class Heard(NamedTuple):
    """Each result by its row's index: with the model's own decoder, and with greedy decoding."""

    results: dict[int, UtteranceResult]
    greedy: dict[int, UtteranceResult]


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """`text` is the spelling of the references, which an earlier model's may differ from."""

    cache: Cache
    text: TextConfig

    def hear(self, model: BestCheckpoint | Export, corpus: Corpus) -> Heard:
        rows = corpus.utterances
        key = _identity(model), digest([(row.audio_hashes, row.text) for row in rows])
        if not (entry := self.cache.get(key)):
            entry = _transcribe(model, corpus)
            if len(entry["indices"]) == len(rows):
                self.cache.put(key, **entry)
        heard, leaks = Heard({}, {}), find_leaks(model, model.decoder.lm_path, rows)
        columns = (entry[name].tolist() for name in ("indices", "losses", "texts"))
        for index, loss, texts in zip(*columns, strict=True):
            for results, text in zip(heard, texts, strict=True):
                spelt = text if model.spec.text == self.text else normalize(text, self.text)
                known_loss = None if math.isnan(loss) else loss
                results[index] = UtteranceResult.compare(
                    rows[index], spelt, known_loss, leaks[index]
                )
        return heard

    def compare(self, model: Export, other: Export | None, corpus: Corpus) -> Evaluation:
        """The evaluation of `model`, compared with `other` on the rows that that has not seen."""
        theirs = self.hear(other, corpus).results if other else {}
        others = {index: each.hypothesis for index, each in theirs.items() if not any(each.leak)}
        return Evaluation.of(model.step, self.hear(model, corpus).results, others, corpus)

    def greedy(self, model: BestCheckpoint | Export, corpus: Corpus) -> Evaluation:
        return Evaluation.of(model.step, self.hear(model, corpus).greedy, {}, corpus)


def verdict(evaluation: Evaluation) -> int:
    """1 if it beats the other model beyond chance, -1 if it loses so, and otherwise 0."""
    comparison = evaluation.comparison
    if not comparison or len(comparison.pairs) < FEWEST_ROWS_TO_COMPARE:
        return 0
    intervals = comparison.wer.interval, comparison.cer.interval
    return any(high < 0 for _, high in intervals) - any(low > 0 for low, _ in intervals)


def _identity(model: BestCheckpoint | Export) -> object:
    """An export is known by its files, wherever its folder is moved."""
    if isinstance(model, BestCheckpoint):
        return model.fingerprint()
    files = sorted(path for path in model.folder.rglob("*") if path.is_file())
    return [(path.name, *stamp_of(path)[1:]) for path in files if path.suffix != ".md"]


def _transcribe(model: AcousticModel, corpus: Corpus) -> dict[str, np.ndarray]:
    spec, rows = model.spec, corpus.utterances
    decoders = [spec.decoder(config) for config in (model.decoder, DecoderConfig())]
    indices, losses, texts = [], [], []
    for index, log_probs in model.over_rows(rows, ScoringConfig.batch_size):
        indices.append(index)
        losses.append(text_loss(log_probs, rows[index].text, spec.alphabet))
        texts.append([decoder.best_text(log_probs) for decoder in decoders])
    return {
        "indices": np.array(indices),
        "losses": np.array(losses, float),
        "texts": np.array(texts),
    }
