"""Which tiers of ELAN and TextGrid files hold the speech, and whose it is."""

import fnmatch
import logging
import re
from collections.abc import Sequence

from deepspeech_tf.data.layouts.annotations.document import Segment, Tier
from deepspeech_tf.errors import UserError, printable

log = logging.getLogger(__name__)

_TIERS_LISTED = 40
# Names that say what a tier holds, and not who speaks.
_CONTENT = (
    "default|utterances?|words?|phones?|phrases?|sentences?|segments?|speech|text|tx|ortho?"
    "|doubtful|orthography|transcript(?:ion)?s?|annotations?|tier ?[0-9]*"
)
_SPEAKER_IN_NAME = re.compile(
    rf"(?:{_CONTENT})|.*@(.+)|(.+?)(?: - |[-_ ])(?:{_CONTENT}|phrase-.*)|(.*)",
    re.IGNORECASE | re.DOTALL,
)


def speaker_of(tier: Tier) -> str:
    """The participant, or else the person in a name such as Ann, tx@Ann or "Ann - words"."""
    found = _SPEAKER_IN_NAME.fullmatch(tier.name.strip()[:200])
    return tier.participant.strip() or (found[found.lastindex] if found and found.lastindex else "")


def spans_of(tiers: Sequence[Tier]) -> list[tuple[float, float]]:
    """When any of `tiers` has text, in order and with overlaps joined."""
    found: list[tuple[float, float]] = []
    segments = (segment for tier in tiers for segment in tier.segments)
    for start, end in sorted((s.start, s.end) for s in segments if isinstance(s, Segment)):
        if found and start <= found[-1][1]:
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    return found


def overlap(some: Sequence[Tier], others: Sequence[Tier]) -> bool:
    """Whether most of the time of one group lies within the other's."""
    groups = some, others, [*some, *others]
    first, second, both = (sum(end - start for start, end in spans_of(each)) for each in groups)
    return first + second - both > min(first, second) / 2 + 1e-6


class TierChoice:
    """Chooses in each file of a corpus, and then says whether the choice was clear in all."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns, self._unused = patterns, set(patterns)
        self._samples: dict[str, str] = {}
        self._unclear_file = self._twins = ""

    def choose(self, file: str, tiers: Sequence[Tier]) -> list[Tier]:
        filled = [tier for tier in tiers if tier.segments]
        for tier in tiers:
            if not self._samples.get(tier.name, "").startswith("'"):
                self._samples[tier.name] = _sample(tier)
        if not self._patterns:
            self._unclear_file = self._unclear_file or (file if len(filled) > 1 else "")
            return filled if len(filled) == 1 else []
        picked = self.named(tiers)
        self._twins = self._twins or _twins(file, picked)
        return picked

    def named(self, tiers: Sequence[Tier]) -> list[Tier]:
        """Those with text that the patterns name."""
        chosen = set()
        for pattern in self._patterns:
            # A tier's own name may hold brackets.
            names = {tier.name for tier in tiers if tier.name.strip() == pattern}
            names = names or {t.name for t in tiers if fnmatch.fnmatchcase(t.name, pattern)}
            if any(tier.name in names and not tier.has_points for tier in tiers):
                self._unused.discard(pattern)
            chosen |= names
        return [tier for tier in tiers if tier.segments and tier.name in chosen]

    def require_clear(self, corpus: str) -> None:
        unused = ",".join(pattern for pattern in self._patterns if pattern in self._unused)
        if self._unclear_file:
            raise self._error(f"{self._unclear_file} has several tiers")
        if self._samples and self._patterns and self._unused == set(self._patterns):
            raise self._error(f"No tier of intervals in {corpus} matches --tier={unused}")
        if self._samples and unused:
            log.warning("No tier of intervals in %s matches --tier=%s.", corpus, unused)
        if self._twins:
            log.warning(
                "%s have the same times, and both are read. If one is a translation, a gloss or a "
                "number, leave it out of --tier.",
                printable(self._twins),
            )

    def _error(self, what: str) -> UserError:
        lines = [printable(f"{name[:80]}: {sample}") for name, sample in self._samples.items()]
        if len(lines) > _TIERS_LISTED:
            lines[_TIERS_LISTED:] = [f"and {len(lines) - _TIERS_LISTED:,} more"]
        return UserError(
            f"{what}. Name those that hold the speech, as in --tier=NAME,NAME or --tier='tx@*':\n  "
            + "\n  ".join(lines)
        )


def _twins(file: str, tiers: Sequence[Tier]) -> str:
    """Names two tiers that annotate the same speech, if there are any."""
    first_with: dict[tuple[float, float], str] = {}
    for tier in tiers:
        spans = [(s.start, s.end) for s in tier.segments if isinstance(s, Segment)]
        earlier = [first_with[span] for span in spans if span in first_with]
        if 2 * len(earlier) > len(spans):
            return f"{file}: the tiers {earlier[0][:80]} and {tier.name[:80]}"
        first_with |= dict.fromkeys(spans, tier.name)
    return ""


def _sample(tier: Tier) -> str:
    texts = [segment.text for segment in tier.segments[:3] if isinstance(segment, Segment)]
    if texts:
        return " ".join(f"'{text[:40]}'" for text in texts)
    return "(points, which have no length)" if tier.has_points else "(no text with times)"
