"""Check that this machine is ready to train."""

from deepspeech_tf.cli.command import Command
from deepspeech_tf.settings import Settings
from deepspeech_tf.startup import has_tensorflow


def _doctor(_: Settings) -> int:
    from deepspeech_tf.doctor.examine import examine

    failures = 0
    print("To report a fault, paste these lines with their backticks:\n```text")
    for finding in examine():
        print(finding, flush=True)
        failures += bool(finding.cure)
    print("```")
    ready = "train" if has_tensorflow() else "run ONNX exports. Training needs TensorFlow"
    print(f"Not ready: {failures} of the checks failed." if failures else f"Ready to {ready}.")
    return min(failures, 1)


COMMAND = Command("doctor", __doc__, Settings, _doctor)

if __name__ == "__main__":
    COMMAND.main()
