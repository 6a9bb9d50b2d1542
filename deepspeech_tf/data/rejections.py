"""Telling the user of the rows that screening did not keep, and whether training may start."""

import collections
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.data.settings import ScreeningConfig
from deepspeech_tf.data.utterance import REJECTION_KEYS, LeftOut, Rejection
from deepspeech_tf.errors import UserError
from deepspeech_tf.storage.tables import write_csv

log = logging.getLogger(__name__)

_ROWS_LOGGED = 10
_EXAMPLES_SHOWN = 5


def refusal_to_train(corpus: Corpus, config: ScreeningConfig) -> str | None:
    """Why training would not start on this corpus, if it would not."""
    if not corpus.utterances:
        return f"None of the {corpus.rows_read:,} rows can be trained on: correct them."
    rows = corpus.rows_read - len(corpus.left_out)
    if (share := len(corpus.rejected) / rows) <= config.max_rejected_share:
        return None
    return (
        f"{len(corpus.rejected):,} of {rows:,} rows ({share:.1%}) are rejected, and "
        f"training allows {100 * config.max_rejected_share:g}%: correct them, or go on without "
        "them with --max_rejected_share=1."
    )


def describe_dropped_hours(corpus: Corpus, config: ScreeningConfig) -> str | None:
    count = sum(row.kind == "too_long" for row in corpus.rejected)
    if not count:
        return None
    seconds = corpus.too_long_seconds
    return (
        f"--max_duration={config.max_duration:g} drops {seconds / 3600:.2f} hours "
        f"({seconds:,.0f} s) in {count:,} of the rows."
    )


def report_skipped_rows(corpus: Corpus, config: ScreeningConfig, list_file: Path | None) -> None:
    """Log the rejected rows and list them as CSV. Raises UserError if training should not start."""
    log_skipped_rows(corpus, "training")
    if list_file is not None and (corpus.rejected or list_file.exists()):
        write_csv(list_file, REJECTION_KEYS, (row.to_json().values() for row in corpus.rejected))
    if corpus.rejected:
        log.warning("%s lists them all.", list_file or "`deepspeech-tf check`")
    if dropped := describe_dropped_hours(corpus, config):
        log.warning("%s", dropped)
    if refusal := refusal_to_train(corpus, config):
        raise UserError(refusal)


def log_skipped_rows(corpus: Corpus, name: str) -> None:
    """`name` says which set `corpus` is."""
    of_all = f"of the {corpus.rows_read:,} {name} rows"
    for rows in _by_kind(corpus.left_out):
        log.info("Left out %s %s, such as %s", f"{len(rows):,}", of_all, rows[0])
    for row in corpus.rejected[:_ROWS_LOGGED]:
        log.warning("%s", row)
    if corpus.rejected:
        log.warning("Rejected %s %s.", f"{len(corpus.rejected):,}", of_all)


def skipped_rows_by_kind(corpus: Corpus, full_list: str) -> Iterator[str]:
    """A count and a few examples of each kind. `full_list` is where all of them are."""
    for rows in [*_by_kind(corpus.left_out), *_by_kind(corpus.rejected)]:
        heading = "Left out" if isinstance(rows[0], LeftOut) else "Rejected"
        yield f"{heading} ({len(rows):,}): {rows[0].kind}"
        yield from (f"  {row}" for row in rows[:_EXAMPLES_SHOWN])
        if len(rows) > _EXAMPLES_SHOWN:
            yield f"  and {len(rows) - _EXAMPLES_SHOWN:,} more, which {full_list} lists"
        yield ""


def row_counts(corpus: Corpus, verb: str) -> str:
    """The line that accounts for every row. `verb` says what became of the good ones."""
    left_out = f" + {len(corpus.left_out):,} left out" if corpus.left_out else ""
    counts = f"{len(corpus.utterances):,} {verb} + {len(corpus.rejected):,} rejected{left_out}"
    return f"Rows: {corpus.rows_read:,} read = {counts}."


def skipped_rows_json(corpus: Corpus) -> dict[str, list[dict[str, object]]]:
    return {
        "rejected": [row.to_json() for row in corpus.rejected],
        "left_out": [row.to_json() for row in corpus.left_out],
    }


def _by_kind(rows: Sequence[Rejection]) -> list[list[Rejection]]:
    """The commonest kind comes first."""
    kinds = collections.defaultdict(list)
    for row in rows:
        kinds[row.kind].append(row)
    return sorted(kinds.values(), key=len, reverse=True)
