"""What is suspect in rows that can be trained on."""

import collections
import re
from dataclasses import dataclass, field

from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.alphabet import Alphabet

_SILENT_PEAK = 0.001  # 60 dB below full scale.
_CLIPPED_SHARE = 0.01
_FASTEST_SYMBOLS_PER_SECOND = 30.0
_SLOWEST_SYMBOLS_PER_SECOND = 1.0
# One short word with a pause on each side is slow, and not suspect.
_SHORTEST_SLOW_SECONDS = 4.0
_RARE_COUNT = 10
_ROWS_LISTED = 1000
_DIGIT = re.compile(r"\d")

_MEANINGS = {
    "shared_audio": "Audio that is in two of the corpora: a score on one flatters a model "
    "trained on the other.",
    "shared_speakers": "Speakers who are in two of the corpora: a score on one says little about "
    "new voices.",
    "duplicates": "Rows whose audio an earlier row has: remove them, or they count twice.",
    "cut_short": "Audio shorter than its header or manifest says: check that all of it was copied.",
    "silence": "Silent clips: remove them, or record them again.",
    "clipping": "Clips with over 1% of their samples at full scale: check for distortion.",
    "speaking_rate": "Too much or too little text for the audio: check that they belong together.",
    "digits": "Transcripts with digits: write numbers as they are spoken.",
    "rare_symbols": f"Symbols met under {_RARE_COUNT} times, too few to learn: check for typos.",
}


@dataclass
class Finding:
    """All cases of one kind are counted, and the first are listed with a detail each."""

    kind: str
    message: str
    count: int = 0
    rows: list[tuple[Utterance, str]] = field(default_factory=list)


class Inspector:
    """Looks at each kept row in turn. Corpora are numbered in the order that they were given."""

    def __init__(self, alphabet: Alphabet | None) -> None:
        self._alphabet = alphabet or Alphabet(())
        self.symbol_counts: collections.Counter[str] = collections.Counter()
        self._findings = {kind: Finding(kind, message) for kind, message in _MEANINGS.items()}
        self._first_with_symbol: dict[str, Utterance] = {}
        self._corpus = 0
        # A clip's samples, a long recording's path and a speaker's name, each with its first row.
        self._here: dict[object, Utterance] = {}
        self._in_earlier_corpora: dict[object, Utterance] = {}

    def inspect(self, corpus: int, row: Utterance, clip: Clip) -> None:
        if corpus != self._corpus:
            self._in_earlier_corpora.update(self._here)
            self._corpus, self._here = corpus, {}
        self._inspect_sound(row, clip)
        self._inspect_text(row, clip.seconds)
        self._inspect_repeats(row, clip)

    def findings(self) -> list[Finding]:
        """What was found, gravest first. Call it once, after the last row."""
        for symbol, count in sorted(self.symbol_counts.items()):
            if count < _RARE_COUNT:
                detail = f"{_named(symbol)}, {count} in all"
                self._note("rare_symbols", self._first_with_symbol[symbol], detail)
        return [finding for finding in self._findings.values() if finding.count]

    def _inspect_sound(self, row: Utterance, clip: Clip) -> None:
        if clip.is_cut_short:
            self._note("cut_short", row, f"only {clip.seconds:.2f} s are there")
        if clip.peak < _SILENT_PEAK:
            self._note("silence", row, f"peak {clip.peak:.1g} of full scale")
        if clip.clipped_share > _CLIPPED_SHARE:
            self._note("clipping", row, f"{clip.clipped_share:.1%} of the samples")

    def _inspect_text(self, row: Utterance, seconds: float) -> None:
        symbols = self._alphabet.split(row.text)
        self.symbol_counts.update(symbols)
        if len(self.symbol_counts) > len(self._first_with_symbol):
            for symbol in symbols:
                self._first_with_symbol.setdefault(symbol, row)
        if _DIGIT.search(row.text):
            self._note("digits", row, repr(row.text[:60]))
        pace = len(row.text) / seconds
        is_slow = pace < _SLOWEST_SYMBOLS_PER_SECOND and seconds > _SHORTEST_SLOW_SECONDS
        if is_slow or pace > _FASTEST_SYMBOLS_PER_SECOND:
            self._note("speaking_rate", row, f"{pace:.1f} characters a second")

    def _inspect_repeats(self, row: Utterance, clip: Clip) -> None:
        earlier = self._in_earlier_corpora
        if other := earlier.get(clip.fingerprint) or earlier.get(row.audio):
            self._note("shared_audio", row, f"also at {other.file}:{other.line}")
        if (other := self._here.setdefault(clip.fingerprint, row)) is not row:
            self._note("duplicates", row, f"the same as {other.file}:{other.line}")
        self._here.setdefault(row.audio, row)
        speaker = ("speaker", row.speaker)
        is_new_here = row.speaker and self._here.setdefault(speaker, row) is row
        if is_new_here and (other := earlier.get(speaker)):
            self._note("shared_speakers", row, f"{row.speaker[:40]!r} is also in {other.file}")

    def _note(self, kind: str, row: Utterance, detail: str) -> None:
        finding = self._findings[kind]
        finding.count += 1
        if len(finding.rows) < _ROWS_LISTED:
            finding.rows.append((row, detail))


def _named(symbol: str) -> str:
    return f"{symbol!r} ({' '.join(f'U+{ord(character):04X}' for character in symbol)})"
