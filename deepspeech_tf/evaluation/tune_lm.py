"""Tuning a language model's weights on dev data."""

import dataclasses
import itertools
import logging
import os
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from deepspeech_tf.acoustic import AcousticModel, open_model
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.decoding.settings import DEFAULT_BEAM_WIDTH, DecoderConfig
from deepspeech_tf.evaluation.evaluate import find_leaks, read_scoring_set
from deepspeech_tf.evaluation.results import Group, Leak, UtteranceResult
from deepspeech_tf.evaluation.settings import TuneLmConfig
from deepspeech_tf.progress import Progress
from deepspeech_tf.settings import part
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.text.error_rates import ErrorCounts

log = logging.getLogger(__name__)

ALPHAS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7, 2.2, 3.0)
BETAS = (-3.0, -1.5, 0.0, 1.5, 3.0, 4.5, 6.0, 8.0, 11.0)
LETTER_BETAS = (-1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
_FIRST_CELLS = ((2, 2), (2, 5), (5, 3), (5, 6))
# More alpha needs more beta, so a valley can run along that diagonal.
_STEPS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1))
_RATES_OF = {"wer": ("wer",), "cer": ("cer",), "both": ("wer", "cer")}
_TUNED_FOR = {"words": "wer", "characters": "cer", "both": "both"}


class Rates(NamedTuple):
    wer: ErrorCounts
    cer: ErrorCounts

    def errors(self, tuned_for: str) -> int:
        return sum(getattr(self, name).errors for name in _RATES_OF[tuned_for])

    def is_no_worse_than(self, other: "Rates") -> bool:
        return self.wer.errors <= other.wer.errors and self.cer.errors <= other.cer.errors


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The weights, and the dev set's errors with them and with greedy decoding."""

    lm_alpha: float
    lm_beta: float
    tuned_for: str
    rates: Rates
    greedy: Rates
    utterances: int
    remarks: list[str]


def tune_lm(config: TuneLmConfig) -> str:
    """The text of a flagfile with the tuned decoder flags, written to `config.output_file` too."""
    model = open_model(config.checkpoint_dir, config.export_dir)
    spec = model.spec
    decoder = spec.decoder(part(DecoderConfig, config))
    rows = read_scoring_set(config.dev_files, config, spec.text, "dev").utterances
    tuning = tune_weights(model, decoder, rows, config)
    after, before = tuning.rates._asdict(), tuning.greedy._asdict()
    names = ("cer", "wer") if tuning.tuned_for == "cer" else ("wer", "cer")
    _warn_of_losses(tuning, names)
    lines = [
        *(f"# {remark}" for remark in tuning.remarks),
        *(
            f"# Dev {name.upper()} {after[name].rate:.2%} with these flags, "
            f"{before[name].rate:.2%} with greedy decoding, on {tuning.utterances} utterances."
            for name in names
        ),
        f"--lm_path={os.path.abspath(config.lm_path)}",
        f"--lm_alpha={tuning.lm_alpha:g}",
        f"--lm_beta={tuning.lm_beta:g}",
        f"--beam_width={config.beam_width or DEFAULT_BEAM_WIDTH}",
        *([f"--hot_words={','.join(config.hot_words)}"] if config.hot_words else []),
    ]
    flagfile = "\n".join(lines) + "\n"
    if config.output_file:
        write_text(config.output_file, flagfile)
    return flagfile


def tune_weights(
    model: AcousticModel, decoder: Decoder, rows: list[Utterance], config: TuneLmConfig
) -> Tuning:
    """For a `decoder` with a language model, on screened dev `rows`."""
    rows, remarks = _held_out(rows, find_leaks(model, config.lm_path, rows))
    rows = _sample(rows, 60 * config.max_dev_minutes)
    emitted = model.over_rows(rows, config.batch_size, config.encoder_cache_dir)
    scored = [(rows[index], log_probs) for index, log_probs in emitted]
    assert decoder.language_model
    units = decoder.language_model.units
    tuned_for = _TUNED_FOR[units] if config.tune_for == "auto" else config.tune_for
    betas = LETTER_BETAS if units == "both" else BETAS

    def rates_of(decoder: Decoder) -> Rates:
        results = [UtteranceResult.compare(row, decoder.best_text(p), None) for row, p in scored]
        total = Group.of("dev", results)
        return Rates(total.word_errors, total.character_errors)

    tried: dict[tuple[float, float], Rates] = {}

    def errors_at(alpha: float, beta: float) -> int:
        tried[alpha, beta] = rates_of(decoder.with_weights(alpha, beta))
        return tried[alpha, beta].errors(tuned_for)

    weights, spec = search_weights(errors_at, betas), model.spec
    greedy = rates_of(spec.decoder(DecoderConfig()))
    harmless = [cell for cell, rates in tried.items() if rates.is_no_worse_than(greedy)]
    if tuned_for == "both" and harmless and weights not in harmless:
        weights = min(harmless, key=lambda cell: tried[cell].errors(tuned_for))
    return Tuning(*weights, tuned_for, tried[weights], greedy, len(scored), remarks)


def _warn_of_losses(tuning: Tuning, names: Sequence[str]) -> None:
    after, before = (rates.errors(tuning.tuned_for) for rates in (tuning.rates, tuning.greedy))
    if before and after >= before:
        log.warning(
            "The language model does not beat greedy decoding on --dev_files: build it from more "
            "text that is like what is said."
        )
        return
    for name, other in itertools.permutations(names):
        was, now = getattr(tuning.greedy, name), getattr(tuning.rates, name)
        if now.errors > was.errors:
            log.warning(
                "These weights lower the %s, but raise the %s from %.2f%% to %.2f%%. If that "
                "matters more, use --tune_for=%s.",
                *(other.upper(), name.upper(), 100 * was.rate, 100 * now.rate, name),
            )


def _held_out(rows: list[Utterance], leaks: list[Leak]) -> tuple[list[Utterance], list[str]]:
    """The rows that neither model has seen, or all if there are none, and what to say of that."""
    unseen = [row for row, leak in zip(rows, leaks, strict=True) if not any(leak)]
    if len(unseen) == len(rows):
        return rows, []
    audio, text = (column.count(True) for column in zip(*leaks, strict=True))
    remarks = [
        f"Of {len(rows)} dev utterances, the model trained on {audio}, and the language model was "
        f"built from {text}.",
        "They are left out."
        if unseen
        else "None is held out, so these weights and rates will not hold for new speech.",
    ]
    log.warning("%s", " ".join(remarks))
    return unseen or rows, remarks


def _sample(utterances: Sequence[Utterance], seconds: float) -> list[Utterance]:
    chosen: list[Utterance] = []
    for utterance in random.Random(0).sample(utterances, len(utterances)):
        if seconds <= 0:
            log.info("Using %d of %d utterances (--max_dev_minutes).", len(chosen), len(utterances))
            break
        chosen.append(utterance)
        seconds -= utterance.duration or 0
    return chosen


def search_weights(
    count_errors: Callable[[float, float], int], betas: Sequence[float] = BETAS
) -> tuple[float, float]:
    """The alpha and beta in the middle of the region where `count_errors` is lowest.

    It walks downhill on the grid, and then tries only the cells in and around that valley.
    """
    errors = np.full((len(ALPHAS), len(betas)), np.inf)
    with Progress("Tuning", None, "setting") as progress:
        cells: Sequence[tuple[int, int]] = _FIRST_CELLS
        while cells:
            for row, column in cells:
                errors[row, column] = count_errors(ALPHAS[row], betas[column])
                progress.advance()
            cells = _next_cells(errors)
    row, column = middle_of_valley(errors)
    return ALPHAS[row], betas[column]


def _next_cells(errors: np.ndarray) -> list[tuple[int, int]]:
    """The untried neighbours of the best cell in the valley that has any."""
    untried = {(row, column) for row, column in np.argwhere(np.isinf(errors)).tolist()}
    valley = np.argwhere(_excess(errors) <= 1).tolist()
    for row, column in sorted(valley, key=lambda cell: errors[tuple(cell)]):
        if near := untried & {(row + down, column + right) for down, right in _STEPS}:
            return sorted(near)
    return []


def _excess(errors: np.ndarray) -> np.ndarray:
    """How far each cell is above the best, in units of chance."""
    # Two settings disagree on only some of the errors, so their difference varies less than a
    # count of that size would.
    noise = max(np.sqrt(errors.min()) / 2, 1.0)
    excess: np.ndarray = (errors - errors.min()) / noise
    return excess


def middle_of_valley(errors: np.ndarray) -> tuple[int, int]:
    """The cell to trust in a grid of error counts, which are infinite where untried.

    A small dev set gives ties and lucky cells. So of the cells that chance alone could part from
    the best, this takes the one that is most surrounded by others as good.
    """
    excess = _excess(errors)
    rows, columns = (np.arange(size) for size in errors.shape)
    near_rows, near_columns = (np.exp(-((i[:, None] - i) ** 2) / 4) for i in (rows, columns))
    support = near_rows @ np.exp(-excess) @ near_columns
    row, column = np.unravel_index(np.where(excess <= 1, support, -1).argmax(), errors.shape)
    return int(row), int(column)
