import pytest

from deepspeech_tf import UserError
from deepspeech_tf.text.lexicon import read_lexicon
from deepspeech_tf.text.settings import TextConfig


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_takes_each_words_first_pronunciation(tmp_path, encoding):
    path = tmp_path / "words.dic"
    lines = [";;; a comment", "A.  EY", "A  AH", "A(2)  EY", "", "GO\tG OW # verb"]
    path.write_bytes("\r\n".join(lines).encode(encoding))
    lexicon = read_lexicon(path, TextConfig())
    assert lexicon.pronounce("go a") == ["G", "OW", "AH"]
    assert lexicon.pronounce("go home") is None
    assert lexicon.phonemes.symbols == ("AH", "G", "OW")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"A AH\nGO\n", "words.dic:2"), (b"", "no entries"), (b"\xe9 E", "UTF-8")],
)
def test_a_bad_lexicon_is_named(tmp_path, content, message):
    (tmp_path / "words.dic").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_lexicon(tmp_path / "words.dic", TextConfig())
