"""The result of a split, for people and as JSON."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from deepspeech_tf.data.rejections import row_counts, skipped_rows_by_kind, skipped_rows_json
from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.normalizer import normalize
from deepspeech_tf.text.settings import TextConfig

REPORT_FILE = "split_report.json"

FORMAT_VERSION = 1

_EXAMPLES_SHOWN = 3
_PAIRS = (("dev", "train"), ("test", "train"), ("test", "dev"))


@dataclasses.dataclass(frozen=True)
class SplitReport:
    """`shares` are those that were asked for, and `notes` say in words what was kept `apart`."""

    sets: Mapping[str, Sequence[Utterance]]
    shares: Mapping[str, float]
    apart: tuple[str, ...]
    notes: Sequence[str]
    corpus: Corpus

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "read": self.corpus.rows_read,
            "sets": self._sizes,
            "kept_apart": self.apart,
            "notes": [*self._all_notes()],
            "shared_sentences": [
                {"set": name, "also_in": other, "rows": counts.total(), "sentences": dict(counts)}
                for (name, other), counts in self._shared_sentences.items()
            ],
            **skipped_rows_json(self.corpus),
        }

    def lines(self) -> Iterator[str]:
        yield from skipped_rows_by_kind(self.corpus, REPORT_FILE)
        yield f"{'':<13}{'rows':>10}{'hours':>10}{'speakers':>10}{'recordings':>12}"
        for name, size in self._sizes.items():
            columns = "{rows:>10,}{hours:>10,.2f}{speakers:>10,}{recordings:>12,}"
            yield f"{name + '.jsonl':<13}" + columns.format(**size)
        yield ""
        yield from self._all_notes()
        for (name, other), counts in self._shared_sentences.items():
            examples = ", ".join(repr(text[:40]) for text, _ in counts.most_common(_EXAMPLES_SHOWN))
            yield (
                f"{counts.total():,} of the {len(self.sets[name]):,} {name} rows have a sentence "
                f"that {other} has too, such as {examples}."
            )
        if not self._shared_sentences:
            yield "No sentence is in two sets."
        yield row_counts(self.corpus, "written")

    def _all_notes(self) -> Iterator[str]:
        yield from self.notes
        rows = (row for row in self.corpus.utterances if not row.is_model_labelled)
        hours = sum(row.duration or 0 for row in rows) / 3600
        for name, wanted in self.shares.items():
            if not wanted / 1.5 < (share := self._sizes[name]["hours"] / hours) < wanted * 1.5:
                yield (
                    f"The {name} set has {share:.1%} of the audio and not {wanted:.1%}, because "
                    "the rows that must stay together come in no better sizes."
                )

    @functools.cached_property
    def _sizes(self) -> dict[str, dict[str, float]]:
        return {
            name: {
                "rows": len(rows),
                "hours": sum(row.duration or 0 for row in rows) / 3600,
                "speakers": len({row.speaker for row in rows} - {""}),
                "recordings": len({row.audio for row in rows}),
            }
            for name, rows in self.sets.items()
        }

    @functools.cached_property
    def _shared_sentences(self) -> dict[tuple[str, str], Counter[str]]:
        """For two sets, how often the first has each sentence that the second has too."""
        config = TextConfig()
        texts = {
            name: [normalize(row.text, config) for row in self.sets[name]]
            for name in ("train", "dev", "test")
        }
        shared = {
            (name, other): Counter(filter(({*texts[other]} - {""}).__contains__, texts[name]))
            for name, other in _PAIRS
        }
        return {pair: counts for pair, counts in shared.items() if counts}
