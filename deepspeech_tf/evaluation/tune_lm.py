"""Tuning a language model's weights on dev data."""

import functools
import logging
import os
import random
from collections.abc import Sequence

from deepspeech_tf.config.decoding import DEFAULT_BEAM_WIDTH, DecoderConfig
from deepspeech_tf.config.evaluation import TuneLmConfig
from deepspeech_tf.config.settings import part
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.decoder import Decoder
from deepspeech_tf.evaluation.acoustic_models import BestCheckpoint
from deepspeech_tf.evaluation.results import Group, Leak, UtteranceResult
from deepspeech_tf.evaluation.scoring_set import find_leaks, listen, read_scoring_set
from deepspeech_tf.evaluation.weight_search import search_weights
from deepspeech_tf.files import write_text
from deepspeech_tf.text.error_rates import ErrorCounts

log = logging.getLogger(__name__)


def tune_lm(config: TuneLmConfig) -> str:
    """The text of a flagfile with the tuned decoder flags, written to `config.output_file` too."""
    checkpoint = BestCheckpoint(config)
    spec = checkpoint.spec
    greedy, searching = (
        Decoder(spec.alphabet, spec.model.frame_seconds, settings, spec.text)
        for settings in (DecoderConfig(), part(DecoderConfig, config))
    )
    utterances = read_scoring_set(config.dev_files, config, spec.text, "dev").utterances
    utterances, remarks = _held_out(utterances, find_leaks(checkpoint, config.lm_path, utterances))
    utterances = _sample(utterances, 60 * config.max_dev_minutes)
    scored = listen(checkpoint, utterances)
    heard = [(utterances[index], log_probs) for index, log_probs, _ in scored]
    by_character = searching.language_model and searching.language_model.is_over_characters
    for_cer = by_character if config.tune_for == "auto" else config.tune_for == "cer"
    tuned, other = ("CER", "WER") if for_cer else ("WER", "CER")

    def errors_of(decoder: Decoder) -> dict[str, ErrorCounts]:
        results = [UtteranceResult.compare(row, decoder.best_text(p), None) for row, p in heard]
        total = Group.of("dev", results)
        return {"WER": total.word_errors, "CER": total.character_errors}

    @functools.cache
    def errors_at(alpha: float, beta: float) -> dict[str, ErrorCounts]:
        return errors_of(searching.with_weights(alpha, beta))

    alpha, beta = search_weights(lambda *weights: errors_at(*weights)[tuned].errors)
    before, after = errors_of(greedy), errors_at(alpha, beta)
    if before[tuned].errors and after[tuned].errors >= before[tuned].errors:
        log.warning(
            "The language model does not beat greedy decoding on --dev_files: build it from more "
            "text that is like what is said."
        )
    elif after[other].errors > before[other].errors:
        log.warning(
            "These weights lower the %s, but raise the %s from %.2f%% to %.2f%%. If that matters "
            "more, use --tune_for=%s.",
            *(tuned, other, 100 * before[other].rate, 100 * after[other].rate, other.lower()),
        )
    lines = [
        *(f"# {remark}" for remark in remarks),
        *(
            f"# Dev {name} {after[name].rate:.2%} with these flags, {before[name].rate:.2%} with "
            f"greedy decoding, on {len(heard)} utterances."
            for name in (tuned, other)
        ),
        f"--lm_path={os.path.abspath(config.lm_path)}",
        f"--lm_alpha={alpha:g}",
        f"--lm_beta={beta:g}",
        f"--beam_width={config.beam_width or DEFAULT_BEAM_WIDTH}",
        *([f"--hot_words={','.join(config.hot_words)}"] if config.hot_words else []),
    ]
    flagfile = "\n".join(lines) + "\n"
    if config.output_file:
        write_text(config.output_file, flagfile)
    return flagfile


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
