import os
import platform
import shutil
import subprocess
import sys
import threading

import pytest

from deepspeech_tf.startup import native_stderr_held_back


def test_stderr_comes_back_when_two_threads_hold_it_at_once(capfd):
    second_is_in, first_is_out = threading.Event(), threading.Event()

    def second():
        with native_stderr_held_back():
            second_is_in.set()
            first_is_out.wait(10)

    thread = threading.Thread(target=second)
    with native_stderr_held_back():
        thread.start()
        second_is_in.wait(0.2)
        with native_stderr_held_back():
            os.write(2, b"noise")
    first_is_out.set()
    thread.join()
    os.write(2, b"heard")
    assert capfd.readouterr().err == "heard"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators are left alone.")
def test_freed_memory_is_used_again_without_page_faults():
    script = """
import resource
from deepspeech_tf.startup import keep_freed_memory

def faults_of_a_step():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    tensors = [bytearray(1 << 22) for _ in range(10)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

for prepare in (lambda: None, keep_freed_memory):
    prepare()
    print([faults_of_a_step() for _ in range(3)][-1])
"""
    left_alone, kept = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert 10 * kept < left_alone


def test_onnx_runtime_stores_no_event_in_this_process_or_its_children(tmp_path):
    offline = ["unshare", "--map-root-user", "--net"]  # Should this fail, nothing can be sent.
    if not shutil.which("unshare") or subprocess.run([*offline, "true"]).returncode:
        pytest.skip("needs a network namespace")
    script = """
import subprocess, sys
import deepspeech_tf, onnxruntime.datasets

onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
subprocess.run([sys.executable, "-c", "import onnxruntime"], check=True)
"""
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run([*offline, sys.executable, "-c", script], env=environment, check=True)
    assert not [*tmp_path.iterdir()]


def test_libraries_that_were_imported_first_are_told_to_send_no_telemetry():
    script = """
import sys, unittest.mock
import huggingface_hub.constants as hub

runtime = sys.modules["onnxruntime"] = unittest.mock.Mock()
assert not hub.HF_HUB_DISABLE_TELEMETRY
import deepspeech_tf

print(hub.HF_HUB_DISABLE_TELEMETRY, runtime.disable_telemetry_events.called)
"""
    assert subprocess.check_output([sys.executable, "-c", script], env={}) == b"True True\n"
