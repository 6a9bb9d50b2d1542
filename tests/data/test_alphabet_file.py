import pytest

from deepspeech_tf.data.spelling import read_alphabet
from deepspeech_tf.errors import UserError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_labels_keep_their_order_however_the_file_is_saved(tmp_path, encoding, ending):
    lines = ["b", "# A comment.", " ", "\\#", "", "e\u0301", "\u093f", "ng", "\u095b"]
    path = tmp_path / "alphabet.txt"
    path.write_bytes(ending.join(lines).encode(encoding))
    assert read_alphabet(path).symbols == ("b", " ", "#", "é", "\u093f", "ng", "\u091c\u093c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb \n", ":2: 'b ' is not one label"),
        ("abcdefghijklm\n", ":1: 'abcdefghijklm' is not one label"),
        ("a\n<unk>\n", ":2: '<unk>' is a tag"),
        ("a\nb\na\n", ":3: the label 'a' is also on line 1"),
        ("# Nothing.\n", " lists no labels"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, text, message):
    path = tmp_path / "alphabet.txt"
    path.write_text(text)
    with pytest.raises(UserError, match=f"alphabet.txt{message}"):
        read_alphabet(path)
