import pytest

from deepspeech_tf.data.corpus import read_rows, transcripts, unless_placeholder
from deepspeech_tf.data.settings import TranscriptConfig
from deepspeech_tf.data.utterance import LeftOut, Utterance
from deepspeech_tf.errors import UserError
from deepspeech_tf.text.settings import TextConfig
from tests.data import corpora
from tests.data.corpora import noise, write_lines
from tests.support.screening import screen_for_scoring


def is_left_out(text, spelling=None, **flags):
    row = Utterance("a.wav", text, "a.csv", 2)
    row = unless_placeholder(row, TranscriptConfig(**flags), spelling or TextConfig())
    return isinstance(row, LeftOut)


@pytest.mark.parametrize(
    "text",
    [
        *("[Spanish]", " [Music] ♪ [Applause].", "<unk>", "{laughs}", "???", "(???)"),
        *("xxx", "XXX.", "we went xxx home", "((speaks Spanish))", "yes (( )) no"),
        "[she turns to her grandson and goes on in Spanish for about a minute]",
    ],
)
def test_a_placeholder_is_left_out(text):
    assert is_left_out(text) and not is_left_out(text, placeholders=())


@pytest.mark.parametrize(
    "text", ["", "...", "[noise] yes", "[a] b [c]", "maxxx", "what???", "(aside)", "<<yes>>", "xx"]
)
def test_speech_and_silence_are_not(text):
    assert not is_left_out(text)


def test_brackets_that_are_read_as_speech_make_no_placeholder():
    for spelling in (TextConfig(transcript_tags="read"), TextConfig(kept_punctuation="[]")):
        assert not is_left_out("[ʃip]", spelling) and is_left_out("xxx", spelling)


@pytest.mark.parametrize("layout", corpora.LAYOUTS)
def test_every_layout_leaves_placeholders_out(tmp_path, layout):
    texts = ["ab", "[Music]", "xxx", "((speaks Spanish))", "ba"]
    path = layout(tmp_path, [(noise(0.1, n), text) for n, text in enumerate(texts)])
    corpus = screen_for_scoring([path], TextConfig())
    assert [row.text for row in corpus.utterances] == ["ab", "ba"]
    assert (len(corpus.left_out), corpus.rejected) == (3, [])


def texts_of(tmp_path, splits, wanted):
    rows = [f"{n}.wav,{n},{name}" for n, name in enumerate(splits.split(","))]
    path = write_lines(tmp_path / "all.csv", ["wav_filename,transcript,split", *rows])
    return "".join(transcripts(read_rows([path], TranscriptConfig(), wanted)))


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ("train,dev,test,train", ["03", "1", "2"]),
        ("TRAIN,validation, Test ,,other", ["03", "1", "2"]),
        ("train-clean,train_other,dev-clean,eval92", ["01", "2", "3"]),
        ("training,eval,testing", ["0", "1", "2"]),
        ("test,test", ["01"] * 3),
        ("north,south,", ["012"] * 3),
    ],
)
def test_each_flag_takes_its_own_set_of_a_manifest(tmp_path, splits, expected):
    assert [texts_of(tmp_path, splits, name) for name in ("train", "dev", "test")] == expected
    assert len(texts_of(tmp_path, splits, None)) == splits.count(",") + 1


def test_a_set_that_the_manifest_lacks_is_named(tmp_path):
    with pytest.raises(UserError, match="'test', 'train', and no dev set"):
        texts_of(tmp_path, "train,test", "dev")


def test_a_fault_counts_only_against_its_own_set(tmp_path):
    lines = ["wav_filename,transcript,split", "a.wav,yes,train", ",no,test"]
    path = write_lines(tmp_path / "all.csv", lines)
    [(_, train)], [(_, test)] = (
        read_rows([path], TranscriptConfig(), s) for s in ("train", "test")
    )
    assert [row.text for row in train] == ["yes"] and [row.line for row in test] == [3]


def test_model_labelled_rows_are_trained_on_and_never_scored(tmp_path):
    lines = ["wav_filename,transcript,labelled_by", "a.wav,yes,model", "b.wav,no,Ana"]
    path = write_lines(tmp_path / "all.csv", lines)
    found = [[*transcripts(read_rows([path], TranscriptConfig(), s))] for s in ("train", "test")]
    assert found == [["yes", "no"], ["no"]]
