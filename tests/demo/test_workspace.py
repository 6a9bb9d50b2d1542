import pytest

from deepspeech_tf.data.corpus import read_corpus
from deepspeech_tf.data.settings import ReadingConfig
from deepspeech_tf.demo.run import prepare_workspace
from deepspeech_tf.errors import UserError


@pytest.mark.parametrize("name", ["run", "export"])
def test_a_folder_with_the_users_own_model_is_refused_untouched(tmp_path, name):
    (tmp_path / name).mkdir()
    with pytest.raises(UserError, match=f"{name} was not made by the demo.*--output_dir"):
        prepare_workspace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(UserError, match=r"Cannot write .*taken"):
        prepare_workspace(tmp_path / "taken")


def test_the_corpus_reader_finds_the_test_clips_and_the_folder_can_be_used_again(tmp_path):
    workspace = prepare_workspace(tmp_path)
    rows = read_corpus([str(workspace.table("test"))], ReadingConfig())
    assert [(str(row.audio), row.text) for row in rows] == [
        (str(audio), text) for audio, text in workspace.test_clips
    ]
    workspace.folder.run.mkdir()
    assert prepare_workspace(tmp_path) == workspace
