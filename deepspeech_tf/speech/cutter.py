"""Cutting speech into segments like the utterances of a training set, for files and live audio."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deepspeech_tf.model.encoder_config import EncoderConfig
from deepspeech_tf.speech.activity import (
    NO_ACTIVITY,
    STEPS_PER_SECOND,
    Activity,
    DetectedAudio,
    Sound,
    dilated,
    runs,
    step_samples,
)

# A clip of one speaker stays whole, as in `evaluate`, unless it has music or noise in it, or is
# long and has a break.
_SHORT_CLIP_SECONDS, LONGEST_CLIP_SECONDS = 10, 30

# All in steps.
_SHORT_PAUSE = 10  # Ends a segment that would grow too long. Shorter gaps occur inside words.
LEAST_MARGIN = 10  # Kept even of digital silence, which synthetic speech runs straight into.
_OVERLAP = 200


class CutRule(NamedTuple):
    """In steps: the pause that ends a segment, its margins before and after, and its longest."""

    pause: int
    lead: int
    tail: int
    longest: int


# A pretrained encoder gains from context, as long as it is of one speaker. A model that was trained
# from scratch expects what its corpus had, which is often short and tightly cut.
_ROOMY, _TIGHT = CutRule(150, 40, 40, 1500), CutRule(35, 20, 10, 1000)


@dataclass(frozen=True)
class SpeechSegment:
    """Audio from sample `start` on. Its last `shared_frames` frames begin the next segment too."""

    start: int
    samples: np.ndarray
    shared_frames: int = 0


def cut(
    recording: Iterable[DetectedAudio], model: EncoderConfig, *, may_stay_whole: bool = True
) -> Iterator[SpeechSegment]:
    """The segments that may hold speech, in order."""
    step = step_samples(model.audio_sample_rate)
    audio, activity = np.zeros(0, np.float32), NO_ACTIVITY
    offset = position = 0  # The samples before `audio`, and how many of it are dealt with.
    for heard in recording:
        is_all = heard.is_last and not len(audio)
        if is_all and may_stay_whole and _is_one_utterance(heard.activity):
            yield SpeechSegment(0, heard.samples)
            return
        audio, activity = np.append(audio, heard.samples), activity + heard.activity
        rule = _ROOMY if model.pretrained_depth else _TIGHT
        rule = rule if activity.knows_speakers else rule._replace(pause=_TIGHT.pause)
        # Later audio cannot change a segment that starts before this.
        settled = math.inf if heard.is_last else len(audio) - (rule.longest + _OVERLAP) * step
        for start, end, resume in _segments(activity, rule, position, len(audio), model):
            if start > settled:
                break
            shared = (end - resume) // model.frame_samples
            yield SpeechSegment(offset + start, audio[start:end].copy(), shared)
            position = resume
        if not heard.is_last:
            position = max(position, int(settled))
            done = max(position // step - _OVERLAP, 0)
            audio, activity = audio[done * step :], activity[done:]
            offset, position = offset + done * step, position - done * step


def utterances(activity: Activity, rule: CutRule) -> list[tuple[int, int]]:
    """The steps of all that may be speech, with margins, cut at pauses and between speakers."""
    may_be_speech = activity.sounds <= Sound.PAUSE
    # Digital silence stays outside if it can: a model trained on recordings has never met it.
    is_digital = activity.sounds == Sound.DIGITAL_SILENCE
    is_kept = dilated(may_be_speech, rule.lead, rule.tail) & ~is_digital
    is_kept |= dilated(may_be_speech, LEAST_MARGIN, LEAST_MARGIN)
    changes, cuts = activity.changes.copy(), []
    for start, end, at in _pauses(activity):
        is_cut = changes[start:end].any() or is_digital[start:end].sum() >= _SHORT_PAUSE
        changes[start:end] = False
        if start == 0 or end == len(activity):
            continue
        if not is_cut and end - start < rule.pause:
            is_kept[start:end] = True
        elif is_kept[start:end].all():
            cuts.append(at)
    cuts = sorted([*cuts, *np.flatnonzero(changes).tolist()])
    edges = ([start, *(at for at in cuts if start < at < end), end] for start, end in runs(is_kept))
    spans = itertools.chain.from_iterable(map(itertools.pairwise, edges))
    return [(start, end) for start, end in spans if may_be_speech[start:end].any()]


def last_cut(activity: Activity, pause: int) -> int | None:
    """The step at which an unfinished recording last had a `pause` or changed its speaker."""
    cuts = np.flatnonzero(activity.changes).tolist()
    for start, end, at in _pauses(activity):
        if end - start >= pause and (start or end == len(activity)):
            cuts.append(end if end == len(activity) else max(at, end - _ROOMY.lead))
    return max(cuts, default=None)


def _pauses(activity: Activity) -> Iterator[tuple[int, int, int]]:
    """The start and end of each, and the best step to cut at: amid its surest stretch."""
    for start, end in runs(activity.sounds != Sound.SPEECH):
        if end - start >= _SHORT_PAUSE:
            sounds = activity.sounds[start:end]
            first, stop = max(runs(sounds == sounds.max()), key=lambda run: run[1] - run[0])
            yield start, end, start + (first + stop) // 2


def _is_one_utterance(activity: Activity) -> bool:
    seconds = len(activity) / STEPS_PER_SECOND
    if seconds > LONGEST_CLIP_SECONDS or activity.changes.any() or not activity.may_hold_speech:
        return False
    if np.count_nonzero(activity.sounds == Sound.NOISE) >= _ROOMY.pause:
        return False
    return seconds <= _SHORT_CLIP_SECONDS or len(utterances(activity, _ROOMY)) == 1


def _segments(
    activity: Activity, rule: CutRule, position: int, samples: int, model: EncoderConfig
) -> Iterator[tuple[int, int, int]]:
    """From sample `position` on, where each segment starts and ends, and where the next may start.

    An utterance that is too long is cut at its longest pause, or else into segments that overlap.
    """
    step, frame = step_samples(model.audio_sample_rate), model.frame_samples
    longest, overlap = (steps * step // frame * frame for steps in (rule.longest, _OVERLAP))
    pauses = [(end - start, at * step) for start, end, at in _pauses(activity)]
    for first, stop in utterances(activity, rule):
        start, end = max(first * step, position), samples if stop == len(activity) else stop * step
        while end - start > longest:
            latest = min(start + longest, end - overlap)
            if inside := [pause for pause in pauses if start + overlap < pause[1] <= latest]:
                until = resume = max(inside)[1]
            else:
                until, resume = start + longest, start + longest - overlap
            yield start, until, resume
            start = resume
        if start < end:
            yield start, end, end
