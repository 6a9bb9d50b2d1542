"""What is suspect in the audio and the text of rows that can be trained on."""

import collections
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from deepspeech_tf.data.measuring import Clip
from deepspeech_tf.data.spelling import Spelling
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import removed_from

_SILENT_PEAK = 0.001  # 60 dB below full scale.
_CLIPPED_SHARE = 0.01
_FASTEST_SYMBOLS_PER_SECOND = 30.0
_SLOWEST_SYMBOLS_PER_SECOND = 1.0
# One short word with a pause on each side is slow, and not suspect.
_SHORTEST_SLOW_SECONDS = 4.0
_FEWEST_LONE_SPEAKERS = 3
_ROWS_LISTED = 1000

_MEANINGS = {
    "shared_audio": "Audio that is in two of the corpora: a score on one flatters a model "
    "trained on the other.",
    "shared_speakers": "Speakers who are in two of the corpora: a score on one says little about "
    "new voices.",
    "speaker_per_clip": "Corpora that give each clip its own speaker: unless that is true, name "
    "the real ones, or no split can keep a voice out of two sets.",
    "duplicates": "Rows whose audio an earlier row has: remove them, or they count twice.",
    "cut_short": "Audio shorter than its header or manifest says: check that all of it was copied.",
    "silence": "Silent clips: remove them, or record them again.",
    "clipping": "Clips with over 1% of their samples at full scale: check for distortion.",
    "speaking_rate": "Too much or too little text for the audio: check that they belong together.",
}
_RARE_COUNT = 10
# Turkish and Azeri leave the dot off about one i in three. Names in other text come nowhere near.
_TURKISH_SHARE = 0.05

_TEXT_MEANINGS = {
    "turkish_casing": "The text looks Turkish or Azeri, and these capitals were lowered wrongly: "
    "give --text_casing=turkish.",
    "digits": "Transcripts with digits: write numbers as they are spoken.",
    "unseen_symbols": "Symbols that the first corpus lacks: a model that is trained on it cannot "
    "write them. Correct them, or list them in --replacements_path.",
    "rare_symbols": f"Symbols met under {_RARE_COUNT} times, too few to learn: check for typos.",
}


@dataclass
class Finding:
    """All cases of one kind are counted, and the first are listed with a detail each."""

    kind: str
    message: str
    count: int = 0
    rows: list[tuple[Utterance, str]] = field(default_factory=list)

    def note(self, row: Utterance, detail: str) -> None:
        self.count += 1
        if len(self.rows) < _ROWS_LISTED:
            self.rows.append((row, detail))


class Inspector:
    """Looks at each kept row in turn. Corpora are numbered in the order that they were given."""

    def __init__(self) -> None:
        self._findings = {kind: Finding(kind, message) for kind, message in _MEANINGS.items()}
        self._speakers: collections.Counter[str] = collections.Counter()
        self._corpus = 0
        # A clip's samples, a long recording's path and a speaker's name, each with its first row.
        self._here: dict[object, Utterance] = {}
        self._in_earlier_corpora: dict[object, Utterance] = {}

    def inspect(self, corpus: int, row: Utterance, clip: Clip) -> None:
        if corpus != self._corpus:
            self._close_corpus()
            self._in_earlier_corpora.update(self._here)
            self._corpus, self._here = corpus, {}
        self._inspect_sound(row, clip)
        self._inspect_pace(row, clip.seconds)
        self._inspect_repeats(row, clip)

    def findings(self) -> list[Finding]:
        """What was found, gravest first. Call it once, after the last row."""
        self._close_corpus()
        return [finding for finding in self._findings.values() if finding.count]

    def _inspect_sound(self, row: Utterance, clip: Clip) -> None:
        if clip.is_cut_short:
            self._note("cut_short", row, f"only {clip.seconds:.2f} s are there")
        if clip.peak < _SILENT_PEAK:
            self._note("silence", row, f"peak {clip.peak:.1g} of full scale")
        if clip.clipped_share > _CLIPPED_SHARE:
            self._note("clipping", row, f"{clip.clipped_share:.1%} of the samples")

    def _inspect_pace(self, row: Utterance, seconds: float) -> None:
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
        if row.speaker:
            self._speakers[row.speaker] += 1
        speaker = ("speaker", row.speaker)
        is_new_here = row.speaker and self._here.setdefault(speaker, row) is row
        if is_new_here and (other := earlier.get(speaker)):
            self._note("shared_speakers", row, f"{row.speaker[:40]!r} is also in {other.file}")

    def _close_corpus(self) -> None:
        count = len(self._speakers)
        if count >= _FEWEST_LONE_SPEAKERS and count == self._speakers.total():
            first = self._here["speaker", next(iter(self._speakers))]
            self._note("speaker_per_clip", first, f"{count:,} speakers for {count:,} clips")
        self._speakers.clear()

    def _note(self, kind: str, row: Utterance, detail: str) -> None:
        self._findings[kind].note(row, detail)


class TextInspector:
    """Looks at each kept row in turn. Corpus 0 is taken to be the training set."""

    def __init__(self, spelling: Spelling) -> None:
        self.symbol_counts: Counter[str] = Counter()
        self.removed: dict[str, Counter[str]] = {"tags": Counter(), "punctuation": Counter()}
        self._text, self._alphabet = spelling.text, spelling.alphabet or Alphabet(())
        self._findings = {kind: Finding(kind, message) for kind, message in _TEXT_MEANINGS.items()}
        self._first_with_symbol: dict[str, tuple[int, Utterance]] = {}
        self._digits: set[str] = set()
        self._turkish_i = self._common_i = 0

    def inspect(self, corpus: int, row: Utterance, written: str) -> None:
        symbols = self._alphabet.split(row.text)
        self.symbol_counts.update(symbols)
        if len(self.symbol_counts) > len(self._first_with_symbol):
            for symbol in symbols:
                self._first_with_symbol.setdefault(symbol, (corpus, row))
            self._digits.update(filter(_is_digit, symbols))
        if self._digits and not self._digits.isdisjoint(symbols):
            self._findings["digits"].note(row, repr(row.text[:60]))
        if written != row.text:
            tags, marks = removed_from(written, self._text)
            self.removed["tags"].update(tags)
            self.removed["punctuation"].update(marks)
        if self._text.text_casing == "lower":
            self._inspect_casing(row, unicodedata.normalize("NFC", written))

    def findings(self) -> list[Finding]:
        """What was found, gravest first. Call it once, after the last row."""
        has_training_rows = any(corpus == 0 for corpus, _ in self._first_with_symbol.values())
        for symbol, count in sorted(self.symbol_counts.items()):
            corpus, row = self._first_with_symbol[symbol]
            detail = f"{_named(symbol)}, {count:,} in all"
            if corpus and has_training_rows:
                self._findings["unseen_symbols"].note(row, detail)
            if count < _RARE_COUNT:
                self._findings["rare_symbols"].note(row, detail)
        if self._turkish_i <= _TURKISH_SHARE * self._common_i:
            del self._findings["turkish_casing"]
        return [finding for finding in self._findings.values() if finding.count]

    def _inspect_casing(self, row: Utterance, written: str) -> None:
        self._turkish_i += written.count("ı") + written.count("İ")
        self._common_i += written.count("i") + written.count("I")
        if "I" in written or "İ" in written:
            self._findings["turkish_casing"].note(row, f"{written[:40]!r} became {row.text[:40]!r}")


def _named(symbol: str) -> str:
    return f"{symbol!r} ({' '.join(f'U+{ord(character):04X}' for character in symbol)})"


def _is_digit(symbol: str) -> bool:
    """Ethiopic and Roman numerals count. The Han zero does not: it is read like any character."""
    return len(symbol) == 1 and unicodedata.category(symbol)[0] == "N" and symbol != "\u3007"
