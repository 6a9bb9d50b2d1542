"""An evaluation as one HTML page that needs no other file, no script and no network."""

import base64
import io
from html import escape

import soundfile

from deepspeech_tf.config.evaluation import EvaluateConfig
from deepspeech_tf.data.audio import AudioError, load_audio
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.decoding.words import is_mostly_unspaced
from deepspeech_tf.evaluation.results import Evaluation, UtteranceResult
from deepspeech_tf.evaluation.summary import Table, clip_name, headline, tables
from deepspeech_tf.text.error_rates import paired_tokens

_MAX_AUDIO_SECONDS = 30.0

_HEAD = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; media-src data:">
<title>Evaluation</title>
<style>
:root { color-scheme: light dark; --line: #8884; --soft: color-mix(in srgb, CanvasText, #888); }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 66rem; margin: auto; padding: 1.5rem; }
h1 { font-size: 1.5rem; margin: 0; }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
p { margin: .3rem 0; color: var(--soft); overflow-wrap: anywhere; }
dl { display: flex; flex-wrap: wrap; gap: .6rem; margin: 1.2rem 0 0; }
dl div { flex: 1 1 9rem; padding: .6rem .8rem; border: 1px solid var(--line); border-radius: 6px; }
dd { margin: 0; font-size: .85rem; color: var(--soft); }
dd b { display: block; font-size: 1.6rem; color: CanvasText; }
.tables { display: flex; flex-wrap: wrap; column-gap: 2.5rem; }
section { max-width: 100%; overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .45rem; border-bottom: 1px solid var(--line); text-align: right; }
th:first-child, td:first-child { padding-left: 0; text-align: left; }
article { padding: .8rem 0; border-top: 1px solid var(--line); }
article b { color: CanvasText; }
.diff { display: flex; flex-wrap: wrap; gap: .4rem .15rem; margin: .5rem 0; }
.pair { display: inline-grid; padding: .1rem .3rem; border-radius: 4px; overflow-wrap: anywhere; }
.pair > * { min-height: 1.45em; text-decoration: none; }
.pair > :last-child { border-top: 1px solid var(--line); }
.substituted { background: #f0a00050; }
.inserted { background: #3080f050; }
.deleted { background: #f0404050; }
audio { height: 2.2rem; max-width: 100%; }
</style>
</head>
<body>
<h1>Evaluation</h1>"""

_LEGEND = """<h2>Worst utterances</h2>
<p>The reference is above, and the hypothesis below:
<span class="pair substituted">substituted</span>
<span class="pair inserted">inserted</span>
<span class="pair deleted">deleted</span></p>"""


def html_page(evaluation: Evaluation, config: EvaluateConfig, sample_rate: int) -> str:
    worst = evaluation.worst[: config.report_count]
    figures = "".join(
        f"<div><dt>{name}</dt><dd><b>{value}</b>{remark}</dd></div>"
        for name, value, remark in headline(evaluation)
    )
    breakdowns = "\n".join(map(_table, tables(evaluation, config.report_count)))
    parts = [
        _HEAD,
        f"<p>{escape(_what_was_run(evaluation, config))}</p>",
        f"<dl>{figures}</dl>",
        f'<div class="tables">{breakdowns}</div>',
        _LEGEND if worst else "",
        *(_utterance(result, sample_rate) for result in worst),
        "</body>\n</html>\n",
    ]
    return "\n".join(parts)


def _what_was_run(evaluation: Evaluation, config: EvaluateConfig) -> str:
    decoding = "beam search" if config.searches else "greedy decoding"
    if config.lm_path:
        decoding += f" with {config.lm_path} (alpha {config.lm_alpha:g}, beta {config.lm_beta:g})"
    if config.hot_words:
        decoding += f", hot words {', '.join(config.hot_words)}"
    model = f"{config.checkpoint_dir} at step {evaluation.step}"
    return f"{model}, on {', '.join(config.test_files)}, by {decoding}"


def _table(table: Table) -> str:
    rows = []
    for index, cells in enumerate(table.rows):
        tag = "td" if index else "th"
        rows.append(f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>")
    return f"<section><h2>{table.title}</h2><table>{''.join(rows)}</table></section>"


def _utterance(result: UtteranceResult, sample_rate: int) -> str:
    rates = f"WER {result.word_errors.rate:.0%}, CER {result.character_errors.rate:.0%}"
    return (
        f"<article><p><b>{rates}</b> {escape(clip_name(result))}</p>"
        f'<div class="diff" dir="auto">{_differences(result.utterance.text, result.hypothesis)}'
        f"</div>{_player(result.utterance, sample_rate)}</article>"
    )


def _differences(reference: str, hypothesis: str) -> str:
    split = list if is_mostly_unspaced(reference or hypothesis) else str.split
    pairs = []
    for said, heard in paired_tokens(split(reference), split(hypothesis)):
        kind = "substituted" if said and heard else "deleted" if said else "inserted"
        kind, above, below = ("right", "span", "span") if said == heard else (kind, "del", "ins")
        pairs.append(
            f'<span class="pair {kind}"><{above}>{escape(said)}</{above}>'
            f"<{below}>{escape(heard)}</{below}></span>"
        )
    return "".join(pairs)


def _player(utterance: Utterance, sample_rate: int) -> str:
    """The audio as the model heard it: cut, downmixed and resampled."""
    is_long = (utterance.duration or 0) > _MAX_AUDIO_SECONDS
    seconds = _MAX_AUDIO_SECONDS if is_long else utterance.duration
    try:
        samples = load_audio(utterance.audio, sample_rate, utterance.offset, seconds)
    except AudioError as error:
        return f"<p>{escape(str(error))}</p>"
    wav = io.BytesIO()
    soundfile.write(wav, samples.clip(-1, 1), sample_rate, "PCM_16", format="WAV")
    source = f"data:audio/wav;base64,{base64.b64encode(wav.getvalue()).decode()}"
    note = f"<p>The first {_MAX_AUDIO_SECONDS:g} seconds.</p>" if is_long else ""
    return f'<audio controls src="{source}"></audio>{note}'
