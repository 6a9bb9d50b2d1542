"""The examples under docker/, held to the real flags and to each other."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from deepspeech_tf.cli.main import load_command

DOCKER = Path(__file__).resolve().parents[2] / "docker"


def parse(argv):
    config, _ = load_command(argv[0]).parse(argv[1:])
    return config


@pytest.fixture(scope="module")
def services():
    return yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]


@pytest.fixture(scope="module")
def resources():
    documents = yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text())
    return {document["kind"]: document for document in documents}


def test_each_compose_service_reads_what_the_one_before_wrote(services):
    train, export, serve = (parse(services[n]["command"]) for n in ("train", "export", "serve"))
    assert export.checkpoint_dir == train.checkpoint_dir
    assert serve.export_dir == export.export_dir
    assert f"--logdir={train.checkpoint_dir}/tensorboard" in services["tensorboard"]["command"]


def test_compose_publishes_the_servers_port_and_on_loopback_only(services):
    serve = parse(services["serve"]["command"])
    assert serve.host == "0.0.0.0"  # Loopback inside a container cannot be published.
    assert services["serve"]["ports"][0].endswith(f":{serve.port}")
    assert f":{serve.port}/healthz" in services["serve"]["healthcheck"]["test"][-1]
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert all(port.startswith("127.0.0.1:") for port in published)


def test_the_job_trains_from_and_into_its_claims(resources):
    pod = resources["Job"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    config = parse(container["args"])
    claims = {volume["name"] for volume in pod["volumes"] if "persistentVolumeClaim" in volume}
    mounts = [mount for mount in container["volumeMounts"] if mount["name"] in claims]

    def mount_of(path):
        return next(mount for mount in mounts if Path(path).is_relative_to(mount["mountPath"]))

    assert all(mount_of(path)["readOnly"] for path in (*config.train_files, *config.dev_files))
    assert not mount_of(config.checkpoint_dir).get("readOnly")


def test_tf_config_lists_the_pods_that_the_job_starts(resources):
    job, service = resources["Job"], resources["Service"]
    pod = job["spec"]["template"]["spec"]
    index, tf_config = pod["containers"][0]["env"]
    workers = range(job["spec"]["completions"])
    assert job["spec"]["parallelism"] == len(workers)
    assert pod["subdomain"] == service["metadata"]["name"]
    port = service["spec"]["ports"][0]["port"]
    addresses = [f"{job['metadata']['name']}-{n}.{pod['subdomain']}:{port}" for n in workers]
    for n in workers:
        assert json.loads(tf_config["value"].replace(f"$({index['name']})", str(n))) == {
            "cluster": {"worker": addresses},
            "task": {"type": "worker", "index": n},
        }


def test_only_the_workers_can_reach_the_workers(resources):
    labels = resources["Job"]["spec"]["template"]["metadata"]["labels"]
    policy = resources["NetworkPolicy"]["spec"]
    assert resources["Service"]["spec"]["selector"] == labels
    assert policy["podSelector"] == {"matchLabels": labels}
    assert policy["ingress"] == [{"from": [{"podSelector": {"matchLabels": labels}}]}]


def run_sbatch_script(folder, *arguments, status=0, state="RUNNING", trains=True):
    """Run the script among stand-ins for Slurm. Gives its status, and each stand-in's arguments."""
    (folder / "metrics.jsonl").write_text('{"step": 10}\n')
    logging = """echo '{"step": 20}' >>metrics.jsonl""" if trains else ""
    endings = {"srun": f"{logging}\nexit {status}", "squeue": f"echo {state}", "scontrol": ""}
    for name, ending in endings.items():
        (folder / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >"$0.called"\n{ending}\n')
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "SLURM_JOB_ID": "1234567"}
    script = DOCKER / "train.sbatch"
    done = subprocess.run(["bash", script, *arguments], env=environment, cwd=folder)
    return done.returncode, {p.stem: p.read_text().splitlines() for p in folder.glob("*.called")}


def test_the_slurm_script_passes_on_its_folders_and_flags(tmp_path):
    _, calls = run_sbatch_script(tmp_path, "/my corpus", "/my run", "--max_steps=7")
    config = parse(calls["srun"][calls["srun"].index("deepspeech-tf") + 1 :])
    assert config.train_files == ("/my corpus/train.csv",)
    assert (config.checkpoint_dir, config.max_steps) == ("/my run", 7)


@pytest.mark.parametrize(
    ("status", "state", "requeues"),
    [
        (143, "RUNNING", True),
        (143, "COMPLETING", False),
        (0, "RUNNING", False),
        (1, "RUNNING", False),
    ],
)
def test_the_slurm_script_requeues_only_a_stopped_run_that_was_not_cancelled(
    tmp_path, status, state, requeues
):
    returned, calls = run_sbatch_script(tmp_path, "corpus", ".", status=status, state=state)
    assert returned == status
    assert calls.get("scontrol") == (["requeue", "1234567"] if requeues else None)


def test_the_slurm_script_does_not_requeue_for_ever_when_there_is_no_time_to_train(tmp_path):
    returned, calls = run_sbatch_script(tmp_path, "corpus", ".", status=143, trains=False)
    assert returned == 1
    assert "scontrol" not in calls


def test_the_docker_run_lines_of_the_manual_parse():
    manual = (DOCKER.parent / "docs/docker.md").read_text().replace("\\\n", " ")
    lines = re.findall(r"^docker run .*? deepspeech-tf(?::cpu)? (.+)$", manual, re.MULTILINE)
    commands = [shlex.split(line, comments=True) for line in lines]
    assert {"demo", "doctor", "train", "serve"} <= {argv[0] for argv in commands}
    for argv in commands:
        parse(argv)
