"""What the normaliser did to the transcripts, and what is suspect in the symbols that remain."""

import unicodedata
from collections import Counter

from deepspeech_tf.data.checking.findings import Finding
from deepspeech_tf.data.utterance import Utterance
from deepspeech_tf.text.alphabet import Alphabet
from deepspeech_tf.text.normalizer import removed_from
from deepspeech_tf.text.spelling import Spelling

_RARE_COUNT = 10
# Turkish and Azeri leave the dot off about one i in three. Names in other text come nowhere near.
_TURKISH_SHARE = 0.05

_MEANINGS = {
    "turkish_casing": "The text looks Turkish or Azeri, and these capitals were lowered wrongly: "
    "give --text_casing=turkish.",
    "digits": "Transcripts with digits: write numbers as they are spoken.",
    "unseen_symbols": "Symbols that the first corpus lacks: a model that is trained on it cannot "
    "write them. Correct them, or list them in --replacements_path.",
    "rare_symbols": f"Symbols met under {_RARE_COUNT} times, too few to learn: check for typos.",
}


class TextInspector:
    """Looks at each kept row in turn. Corpus 0 is taken to be the training set."""

    def __init__(self, spelling: Spelling) -> None:
        self.symbol_counts: Counter[str] = Counter()
        self.removed: dict[str, Counter[str]] = {"tags": Counter(), "punctuation": Counter()}
        self._text, self._alphabet = spelling.text, spelling.alphabet or Alphabet(())
        self._findings = {kind: Finding(kind, message) for kind, message in _MEANINGS.items()}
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
