"""What a build says at its end: in plain words, in its two reports and in the model card."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from deepspeech_tf.acoustic import BestCheckpoint, Export
from deepspeech_tf.artifacts import run_folder
from deepspeech_tf.building.folder import BuildFolder
from deepspeech_tf.building.plan import in_words
from deepspeech_tf.building.recipes import FROZEN_HOURS_ON_GPU, Stage
from deepspeech_tf.building.scoring import FEWEST_ROWS_TO_COMPARE, Evaluator, verdict
from deepspeech_tf.building.sets import hours_of
from deepspeech_tf.building.settings import BuildConfig
from deepspeech_tf.data.screening import Corpus
from deepspeech_tf.data.splitting import REPORT_FILE, SplitReport, manifest_of
from deepspeech_tf.decoding.words import is_mostly_unspaced
from deepspeech_tf.errors import command_line
from deepspeech_tf.evaluation.reports import html_page, json_report, playable_clip
from deepspeech_tf.evaluation.results import Evaluation, UtteranceResult
from deepspeech_tf.evaluation.settings import EvaluateConfig
from deepspeech_tf.exporting.model_card import CardScores, write_model_card
from deepspeech_tf.settings import given_settings
from deepspeech_tf.storage.atomic import write_text
from deepspeech_tf.storage.tables import write_json
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import normalize

_MISFITS_SHOWN, _MOST_HOURS_SEARCHED = 10, 50
_FEW_TEST_HOURS, _FEW_SPEAKERS = 10 / 60, 10
_NOTABLE_SHARE = 0.05
_PLOT_WIDTH, _PLOT_HEIGHT = 560, 200


@dataclasses.dataclass(frozen=True)
class BuildResult:
    export: Path
    """The version that is in use."""
    test: Evaluation
    """Its scores on the test set, compared with those of any `other_export`."""
    greedy: Evaluation
    """The same without its language model."""
    report: Path
    other_export: Path | None
    """The earlier export or, if this build `keeps_old`, the new one."""
    keeps_old: bool
    split: SplitReport = dataclasses.field(repr=False)

    def lines(self, program: str = "deepspeech-tf") -> Iterator[str]:
        yield from self.findings()
        command = [program, "transcribe", f"--export_dir={self.export.parent}", "recording.wav"]
        yield from ("", "To transcribe a recording:", "", f"  {command_line(command)}", "")
        yield f"To hear its worst errors and see what would help most, open {self.report}"

    def findings(self) -> Iterator[str]:
        yield from self._rates()
        yield from self.doubts()
        yield from self._comparison()

    def doubts(self) -> Iterator[str]:
        """What the scores are worth."""
        rows = [result.utterance for result in self.test.results]
        if hours_of(rows) < _FEW_TEST_HOURS:
            low, high = (round(100 * rate) for rate in self.test.cer_interval)
            spread = f", and by chance its CER could be {low}% to {high}%" * (low < high)
            yield f"The test set is so small that the score is only a rough guide{spread}."
        voices = {row.speaker for row in rows} - {""}
        if voices & {row.speaker for row in self.split.sets["train"]}:
            yield "It was tested on voices that it learnt from, so expect worse of new ones."
        elif not all(row.speaker for row in rows):
            yield (
                "The corpus names no speakers. If the test has voices that the model learnt from, "
                "expect worse of new ones."
            )
        elif len(voices) == 1:
            yield "The test has one speaker, and other voices may do better or worse."
        if shared := self.split.shared_sentences.get(("test", "train")):
            yield f"It learnt the sentences of {shared.total():,} test rows, which flatters it."
        if self.test.trained_on:
            yield f"It learnt the audio of {self.test.trained_on:,} test rows, which flatters it."

    def _rates(self) -> Iterator[str]:
        test, rows = self.test, [result.utterance for result in self.test.results]
        words = f", and {test.wer * 100:.0f} in every 100 words"
        if is_mostly_unspaced(row.text for row in rows):
            words = ""
        yield (
            f"On {in_words(hours_of(rows))} of test speech, the model makes {test.cer * 100:.0f} "
            f"errors in every 100 characters{words} (CER {test.cer:.1%}, WER {test.wer:.1%})."
        )
        if Export(self.export).decoder.lm_path:
            cer, wer = self.greedy.cer, self.greedy.wer
            yield f"Without its language model, the CER is {cer:.1%} and the WER {wer:.1%}."

    def _comparison(self) -> Iterator[str]:
        if comparison := self.test.comparison:
            new, old = ("other", "this") if self.keeps_old else ("this", "other")
            cer, wer = vars(comparison.cer), vars(comparison.wer)
            outcome = {1: "beats", 0: "differs only by chance from", -1: "does worse than"}
            if len(comparison.pairs) < FEWEST_ROWS_TO_COMPARE:
                outcome[0] = "cannot be told, on so few, from"
            sign = -1 if self.keeps_old else 1
            yield (
                f"On the same {len(comparison.pairs):,} test rows, the new model "
                f"{outcome[sign * verdict(self.test)]} the old: CER {cer[new]:.1%} against "
                f"{cer[old]:.1%}, and WER {wer[new]:.1%} against {wer[old]:.1%}."
            )
        if self.keeps_old:
            yield (
                "The old model stays in use, as it is better on the dev set beyond chance. The new "
                f"one is {self.other_export}, until the next build."
            )
        elif self.other_export:
            yield f"The new model is in use, and the old one is kept as {self.other_export}."


def misfits(model: BestCheckpoint, stage: Stage, evaluator: Evaluator) -> list[UtteranceResult]:
    """The training rows with the highest loss for each character, of a sample if there are many."""
    rows = stage.rows[:: int(hours_of(stage.rows) // _MOST_HOURS_SEARCHED) + 1]
    spelt = [dataclasses.replace(row, text=normalize(row.text, model.spec.text)) for row in rows]
    results = evaluator.hear(model, Corpus(spelt, [], [], Alphabet(()))).greedy.values()
    wrong = [each for each in results if each.character_errors.errors and each.utterance.text]

    def misfit(result: UtteranceResult) -> float:
        return float("inf") if result.loss is None else result.loss / len(result.utterance.text)

    return sorted(wrong, key=misfit, reverse=True)[:_MISFITS_SHOWN]


def write_reports(
    result: BuildResult,
    config: BuildConfig,
    folder: BuildFolder,
    stage: Stage,
    worst_fits: Sequence[UtteranceResult],
) -> None:
    test, model = result.test, Export(result.export)
    flags = EvaluateConfig(
        export_dir=str(result.export),
        test_files=(str(manifest_of("test", folder.sets)),),
        **given_settings(model.decoder),
    )
    greedy = {"greedy_wer": result.greedy.wer, "greedy_cer": result.greedy.cer}
    write_json(folder.root / "report.json", json_report(test, flags) | greedy)
    rate = model.spec.model.audio_sample_rate
    page = html_page(
        test,
        flags,
        rate,
        "building/report.html.jinja",
        findings=[*result.findings()],
        advice=[*_advice(result, config, folder, stage)],
        curve=_learning_curve(stage.run),
        misfits=[
            playable_clip(each, rate) | {"name": f"{each.utterance.file}:{each.utterance.line}"}
            for each in worst_fits
        ],
    )
    write_text(result.report, page)
    remark = " ".join(result.doubts())
    write_model_card(result.export, CardScores("test", test.wer, test.cer, test.utterances, remark))


def _advice(
    result: BuildResult, config: BuildConfig, folder: BuildFolder, stage: Stage
) -> Iterator[str]:
    """What would help, the most first. It is judged by the dev set, which may be chosen by."""
    corpus, train = result.split.corpus, result.split.sets["train"]
    if len(corpus.rejected) > _NOTABLE_SHARE * len(train):
        listed = os.path.join(folder.sets, REPORT_FILE)
        yield f"Mend the {len(corpus.rejected):,} rejected rows. {listed} says why of each."
    text = Export(result.export).spec.text
    known = {word for row in train for word in normalize(row.text, text).split()}
    words = [word for row in result.split.sets["dev"] for word in normalize(row.text, text).split()]
    new_share = sum(word not in known for word in words) / max(len(words), 1)
    if not (config.text_files or config.lm_path) and new_share > _NOTABLE_SHARE:
        yield (
            f"Add written text with --text_files, such as stories or news in the same spelling. It "
            f"needs no audio. {new_share:.0%} of the dev set's words are in no training transcript."
        )
    if len(stage.rows) < len(train) and stage.model.is_cached and stage.run == folder.run:
        yield f"Free some disk. The model learnt from only {in_words(hours_of(stage.rows))}."
    if stage.model.is_cached and stage.run == folder.run and hours_of(train) > FROZEN_HOURS_ON_GPU:
        yield "Build on a machine with a GPU, which can tune the whole encoder on so much speech."
    if 0 < len(voices := {row.speaker for row in train} - {""}) < _FEW_SPEAKERS:
        yield f"Record more people, if the model is for new voices. It learnt from {len(voices)}."
    waiting = f" {len(corpus.left_out):,} rows of the corpus await a transcript." * bool(
        corpus.left_out
    )
    yield (
        f"Transcribe more than these {in_words(hours_of(train))}: have the model draft recordings, "
        f"correct the drafts, and run the same build again.{waiting}"
    )
    yield "Listen to the training rows at the end of this page, and correct those that are wrong."


def _learning_curve(run: Path) -> dict[str, object] | None:
    """The dev error rates at each evaluation, as the points of a plot from 0 to 100%."""
    path = run / run_folder.METRICS_FILE
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    records = [json.loads(line) for line in lines if '"dev_cer"' in line and line.endswith("}")]
    if not records:
        return None
    last = records[-1]["step"]
    points = {
        name.upper(): [
            (
                round(_PLOT_WIDTH * record["step"] / last, 1),
                round(_PLOT_HEIGHT * (1 - min(record[f"dev_{name}"] or 0, 1)), 1),
            )
            for record in records
        ]
        for name in ("wer", "cer")
    }
    return {"width": _PLOT_WIDTH, "height": _PLOT_HEIGHT, "last_step": last, "points": points}
