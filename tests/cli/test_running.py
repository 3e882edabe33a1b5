import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import slc
from slc.cli import main
from tests.short_runs import short_run, short_settings

ENV = os.environ | {"PYTHONPATH": str(Path(slc.__file__).parents[1])}
SHORT = [f"--{name}={value}" for name, value in short_settings("latc").items() if name != "quiet"]
TRAIN = ["train", "LATC", "--backend", "torch", "--out", "my run", *SHORT]


def command(*arguments, **keywords):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **keywords)


def test_train_resume_eval_and_export():
    lines = command(*TRAIN).stdout.splitlines()
    assert lines[0] == "Training latc on Pendulum-v1 with pytorch, seed 0"
    assert lines[1].startswith("Core: ")
    assert [line.split()[:3] for line in lines[2:4]] == [
        ["epoch", "1", "100/200"],
        ["epoch", "2", "200/200"],
    ]
    assert lines[-1] == "Run folder: my run"
    np.testing.assert_equal(slc.load("my run").weights, short_run().agent.weights)

    assert "Raise `steps`" in command("resume", "my run").stdout
    resumed = command("resume", "my run", "--steps", "3e2").stdout
    assert "from step 200\n" in resumed
    assert [line[:16] for line in resumed.splitlines() if line.startswith("epoch")] == [
        "epoch 3  300/300"
    ]

    scores = json.loads(
        command("eval", "my run", "--episodes", "2", "--seed", "5", "--json").stdout
    )
    assert scores["returns"] == slc.evaluate(slc.load("my run"), None, 2, 5).returns.tolist()

    assert command("export", "my run", "models/a.pt").stdout == "models/a.pt\n"
    assert Path("models/a.pt").is_file()


def test_a_terminal_gets_a_bar_and_no_line_for_each_epoch():
    shown = command(*TRAIN, env={"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "100"}).stdout
    assert "━" in shown
    assert "200/200 steps" in shown
    assert "epoch 1 " not in shown
    assert "Run folder: my run" in shown


def test_quiet_prints_nothing():
    assert command(*TRAIN, "--quiet").output == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --gama 0.9", "--gamma"),
        ("train --gamma 1.5", "less than or equal to 1"),
        ("train lact", "Did you mean"),
        ("train mlac --env CartPole-v1", "Use latc"),
        ("train --out run", "never overwritten"),
        ("resume nowhere", "no such folder"),
        ("resume run --steps 10", "already taken 200"),
        ("eval run --episodes 0", "Bad episodes=0"),
        ("export run", "Say where"),
        ("export run run/config.json/m.pt", "config.json is a file"),
    ],
)
def test_a_mistake_is_one_message_and_a_failure(arguments, message):
    short_run(out="run")
    result = command(*arguments.split())
    assert result.exit_code in (1, 2)
    assert result.stdout == ""
    assert result.stderr.count("Error") == 1
    assert message in result.stderr


def test_help_and_evaluation_load_no_framework():
    short_run(out="run")
    for arguments in (["--help"], ["eval", "run", "--episodes", "1"]):
        python = [sys.executable, "-X", "importtime", "-m", "slc", *arguments]
        done = subprocess.run(python, capture_output=True, text=True, env=ENV, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "slc.cli" in imported
        assert not imported & {"tensorflow", "keras", "torch"}


def test_tensorflow_makes_no_noise_and_sigterm_says_how_to_resume():
    flags = [flag for flag in SHORT if not flag.startswith("--steps=")]
    arguments = [sys.executable, "-m", "slc", "train", "--out", "my run", "--steps=1e7", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = {name: value for name, value in ENV.items() if not name.startswith("TF_")}
    with subprocess.Popen(arguments, text=True, env=env, **pipes) as child:
        assert any(line.startswith("epoch 1") for line in child.stdout)
        child.terminate()
        errors = child.communicate()[1]
    assert child.returncode == 128 + signal.SIGTERM
    assert errors.startswith("Stopped at step")
    assert errors.endswith("To resume: slc resume 'my run'\n")
    assert errors.count("\n") == 1
