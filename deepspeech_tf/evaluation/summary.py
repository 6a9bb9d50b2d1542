"""An evaluation for people to read: its headline and tables, and those as terminal text."""

import unicodedata
from collections.abc import Iterator, Sequence

from deepspeech_tf.errors import printable
from deepspeech_tf.evaluation.results import Comparison, Evaluation, Group, UtteranceResult

_SPEAKERS_SHOWN = 20
_LONGEST_NAME = 24  # Common Voice names a speaker with 128 digits.

Table = Sequence[Sequence[str]]
"""The first row holds the headings. The first column names, and the others count."""


def headline(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    """The main figures, each as a name, a value and a remark. No leaked row flatters them."""
    seen = [
        (name, str(count), f"of the {evaluation.utterances} utterances, {why}")
        for name, count, why in (
            ("Trained on", evaluation.trained_on, "whose audio the model trained on"),
            ("In the LM", evaluation.in_language_model, "whose text the language model holds"),
        )
        if count
    ]
    if not seen:
        return _figures(evaluation)
    flattering = f"With those, the WER is {evaluation.wer:.2%} and the CER {evaluation.cer:.2%}"
    if evaluation.held_out is None:
        none = ("Held out", "none", f"is left to score. {flattering}, which says little.")
        return [*seen, none, *(_changes(evaluation.comparison) if evaluation.comparison else ())]
    count = str(evaluation.held_out.utterances)
    rest = ("Held out", count, f"are left, and give the figures below. {flattering}.")
    return [*seen, rest, *_figures(evaluation.held_out)]


def _figures(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    words, characters = evaluation.total.word_errors, evaluation.total.character_errors
    loss = "none" if evaluation.loss is None else f"{evaluation.loss:.3f}"
    length = f"of {characters.reference_length} characters"
    no_loss = sum(result.loss is None for result in evaluation.results)
    edits = (
        f"{words.substitutions} substituted, {words.insertions} inserted, {words.deletions} deleted"
    )
    unscored = _some(evaluation.skipped, "more unreadable"), _some(evaluation.left_out, "left out")
    return [
        ("WER", f"{evaluation.wer:.2%}", _interval(evaluation.wer_interval)),
        ("CER", f"{evaluation.cer:.2%}", f"{_interval(evaluation.cer_interval)}, {length}"),
        ("Words", str(evaluation.words), edits),
        ("Utterances", str(evaluation.utterances), ", ".join(filter(None, unscored))),
        ("Mean loss", loss, _some(no_loss, "unalignable or too long")),
        *(_changes(evaluation.comparison) if evaluation.comparison else ()),
    ]


def _interval(bounds: tuple[float, float]) -> str:
    return f"95% interval {bounds[0]:.2%} to {bounds[1]:.2%}"


def _changes(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    for name, rate in (("WER", comparison.wer), ("CER", comparison.cer)):
        low, high = rate.interval
        verdict = "better" if high < 0 else "worse" if low > 0 else "within chance"
        yield (
            f"{name} change",
            f"{100 * rate.difference:+.2f}",
            f"points from the other run's {rate.other:.2%}, 95% interval {100 * low:+.2f} to "
            f"{100 * high:+.2f}: {verdict}",
        )


def tables(evaluation: Evaluation, count: int) -> dict[str, Table]:
    """The breakdowns that have something to tell, by title."""
    found = {}
    if len(speakers := evaluation.by_speaker) > 1:
        cut = len(speakers) > _SPEAKERS_SHOWN
        title = f"Worst {_SPEAKERS_SHOWN} of {len(speakers)} speakers" if cut else "By speaker"
        found[title] = _group_table("speaker", speakers[:_SPEAKERS_SHOWN])
    if len(evaluation.by_duration) > 1:
        found["By duration"] = _group_table("duration", evaluation.by_duration)
    for title, confusions in (
        ("Commonest confusions", evaluation.confusions[:count]),
        ("Commonest character confusions", evaluation.character_confusions[:count]),
    ):
        rows = [
            (f"{_visible(each.reference)} -> {_visible(each.hypothesis)}", str(each.count))
            for each in confusions
        ]
        if rows:
            found[title] = [("reference -> hypothesis", "times"), *rows]
    return found


def _visible(token: str) -> str:
    if len(token) == 1 and unicodedata.category(token)[0] in "MC":  # It has no shape alone.
        return f"({unicodedata.name(token, ascii(token)).lower()})"
    return {"": "(nothing)", " ": "(space)"}.get(token, token)


def changed_most(evaluation: Evaluation, count: int) -> list[tuple[str, dict[str, str]]]:
    """For each utterance that differs most from the other run: a heading, and its texts."""
    return [
        (
            f"WER {other.word_errors.rate:.0%} -> {this.word_errors.rate:.0%}  {clip_name(this)}",
            {
                "reference": this.utterance.text,
                "other run": other.hypothesis,
                "this run": this.hypothesis,
            },
        )
        for this, other in (evaluation.comparison.changed if evaluation.comparison else [])[:count]
    ]


def clip_name(result: UtteranceResult) -> str:
    utterance = result.utterance
    return utterance.audio + (f" from {utterance.offset:g} s" if utterance.offset else "")


def summary_text(evaluation: Evaluation, count: int) -> str:
    """The headline comes last, where a terminal leaves it in view."""
    lines = ["Worst utterances"] if evaluation.worst[:count] else []
    for result in evaluation.worst[:count]:
        lines += [
            f"  WER {result.word_errors.rate:.0%}  {clip_name(result)}",
            f"    reference:  {result.utterance.text}",
            f"    hypothesis: {result.hypothesis}",
        ]
    if changed := changed_most(evaluation, count):
        lines += ["", "Utterances that changed most"]
    for heading, texts in changed:
        lines += [f"  {heading}", *(f"    {name + ':':<12}{text}" for name, text in texts.items())]
    for title, table in tables(evaluation, count).items():
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines += ["", title]
        for name, *figures in table:
            lines.append(
                "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
            )
    lines.append("")
    lines += [f"{name:<11}{value:>8}  {remark}" for name, value, remark in headline(evaluation)]
    return "\n".join(printable(line).rstrip() for line in lines).lstrip("\n")


def _group_table(heading: str, groups: Sequence[Group]) -> Table:
    rows = [
        (
            group.name[:_LONGEST_NAME],
            str(group.utterances),
            str(group.word_errors.reference_length),
            f"{group.word_errors.rate:.1%}",
            f"{group.character_errors.rate:.1%}",
        )
        for group in groups
    ]
    return [(heading, "utterances", "words", "WER", "CER"), *rows]


def _some(count: int, what: str) -> str:
    return f"{count} {what}" if count else ""
