"""Separate hosts on a sealed network, where there is one. Otherwise, the example alone."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TESTNET = ROOT.parent / "shared" / "testnet"


@cache
def has_testnet():
    return (
        os.access(TESTNET, os.X_OK)
        and not subprocess.run([TESTNET, "1", "true"], capture_output=True).returncode
    )


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    if not has_testnet():
        pytest.skip("needs root, and testnet beside this checkout")
    folder = tmp_path_factory.mktemp("hosts")
    command = [
        TESTNET,
        "5",
        "ip",
        "netns",
        "exec",
        "host1",
        sys.executable,
        "-m",
        "tests.engine.hosts_script",
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    # Unlike subprocess's limit, `timeout` signals the whole group, and so takes the hosts down.
    done = subprocess.run(
        ["timeout", "900", *command], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "facts.json").read_text())


def test_a_stage_waits_for_the_first_host_with_a_cpu(facts):
    assert facts["cpus at first"] == 0
    assert "done on host 2" in facts["outcomes"]["stage"]


@pytest.mark.parametrize("name", ["fuse", "guided"])
def test_a_late_host_and_a_cut_link_leave_the_threads_answer(facts, name):
    assert {"done on host 2", "done on host 3"} <= set(facts["outcomes"][name])
    assert "lost on host 2" in facts["outcomes"]["guided"]
    assert facts["same answer"][name]


def test_so_does_a_kill_by_rays_memory_monitor(facts):
    assert "memory monitor" in facts["shortage"]
    assert "10.99.0.13" in facts["shortage"]
    assert facts["same answer"]["memory"]


def test_a_streamed_predict_asks_for_workers_and_runs_on_both_that_come_late(facts):
    assert facts["cpus asked for"] > 1
    assert facts["streamed on"] == ["10.99.0.14", "10.99.0.15"]
    assert facts["same answer"]["streaming"], facts["streaming"]


def test_the_tutorial_finds_its_sensors_on_the_cluster(facts):
    assert facts["tutorial"] == [["sensor7", "sensor21", "sensor34"], True]


def test_the_example_uses_two_nodes_by_address_and_as_a_job(request):
    if has_testnet():
        status, output = request.getfixturevalue("facts")["example"]
    else:
        done = subprocess.run(
            [sys.executable, ROOT / "examples" / "two_nodes.py"], capture_output=True, text=True
        )
        status, output = done.returncode, done.stdout + done.stderr
    assert status == 0, output
    assert "--address: selected" in output
    assert "ray job submit: selected" in output
