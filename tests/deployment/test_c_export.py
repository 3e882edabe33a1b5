import dataclasses
import re
import subprocess
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import slc
from slc.algos.networks import silenced
from slc.algos.ops import numpy_ops
from slc.deployment import c_function
from slc.deployment.c_export import controller_hash
from slc.deployment.exportable import Port
from slc.errors import ExportError, OverwriteError
from slc.plants.source import PlantSource
from tests.deployment.compiled import PI_ACTIONS, PI_OBSERVATIONS, Compiled, Pi, gcc
from tests.lopsided import HIGH, LOW, observations
from tests.short_runs import short_run

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def self_test(name, *flags):
    gcc(f"-D{name}_TEST_MAIN", *flags, f"{name}.c", f"{name}_selftest.c", "-o", "selftest")
    return subprocess.run(["./selftest"], env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode


def test_the_c_acts_like_its_agent_in_both_precisions(algo, lopsided_runs):
    agent, rows = lopsided_runs[algo][0].agent, observations(300).astype(float)
    source, expected = agent.export("policy.c"), agent.policy(rows)
    for single, tolerance in ((False, 1e-9), (True, 1e-4)):
        got = np.array(list(map(Compiled(source, 2, single), rows)))
        assert np.abs((got - expected) / (HIGH - LOW)).max() < tolerance


@pytest.mark.parametrize("single", [False, True])
def test_a_memory_is_carried_and_a_broken_reading_leaves_it_alone(single):
    control = Compiled(Pi().export("pi.c"), single=single)
    assert (control([np.nan, 1]).tolist(), control.status) == ([0], 1)
    for observation, action in zip(PI_OBSERVATIONS, PI_ACTIONS, strict=True):
        good = control(observation)
        assert (good, control.status) == (pytest.approx(action), 0)
        assert -0.7 <= good[0] <= 10.1  # float rounds 10.1 upwards
        for broken in (np.nan, np.inf, -np.inf):
            assert (control([0, broken]), control.status) == (good, 1)
    control.reset()
    assert control(PI_OBSERVATIONS[0]) == pytest.approx(PI_ACTIONS[0])


def test_a_reading_that_overflows_the_network_gives_the_resting_action(lopsided_runs):
    agent = lopsided_runs["latc"][0].agent
    agent = dataclasses.replace(
        agent, scaling=dataclasses.replace(agent.scaling, obs_gain=1e3 * agent.scaling.obs_gain)
    )
    control = Compiled(agent.export("policy.c"), 2)
    action = control(np.full(agent.config.obs_size, 1.7e308))
    assert (action.tolist(), control.status) == (np.clip(0, LOW, HIGH).tolist(), 2)


def test_the_self_test_passes_under_the_sanitizers_and_notices_a_changed_gain(lopsided_runs):
    lopsided_runs["latc"][0].agent.export("policy.c")
    source = Pi().export("pi.c")
    assert self_test("policy", "-O2", *SANITIZERS) == 0
    assert self_test("pi", "-Dpi_SINGLE", *SANITIZERS) == 0
    source.write_text(source.read_text().replace("R(2.0)", "R(2.001)"))
    assert self_test("pi") == 1


def test_the_code_has_no_global_state_and_calls_only_math_h(lopsided_runs):
    gcc("-c", "-fno-stack-protector", lopsided_runs["latc"][0].agent.export("policy.c"))
    listing = subprocess.run(["nm", "policy.o"], capture_output=True, text=True).stdout
    symbols = re.findall(r"(\w) (\S+)$", listing, re.MULTILINE)
    assert {name for kind, name in symbols if kind not in "rt"} == {
        "policy_reset",
        "policy_step",
        "tanh",
    }


def test_names_stay_text():
    names = ["θ */ #error x /* ??/", "a\nb\u202e\\", "a b", "", "温度", "int"]
    pi = Pi()
    actions = (Port("*/", "/*", -0.7, 10.1),)
    ports = tuple(Port(name, "m*/s") for name in names)
    interface = dataclasses.replace(pi.interface, title="*/\\", observations=ports, actions=actions)

    class Wide(Pi):
        def __call__(self, memory, observation, xp):
            return pi(memory, observation[:, :2], xp)

        def typical_observations(self, count):
            return np.tile(pi.typical_observations(count), 3)

    Wide(interface).export("2 résumé-v1.0.c")
    gcc("-c", "2 résumé-v1.0.c", "2 résumé-v1.0_selftest.c")
    header = Path("2 résumé-v1.0.h").read_text(encoding="utf-8")
    assert "int controller_2_resume_v1_0_step(" in header
    assert "_OBSERVATION_theta_error_x = 0" in header
    assert "温度 [m* /s], any value" in header
    with pytest.raises(ExportError, match="Rename it"):
        pi.export('a"b.c')


def test_the_header_says_what_each_signal_is_and_the_hash_follows_the_law():
    class Other(Pi):
        first_memory = np.array([0.5])

    def header(controller, name):
        return controller.export(name).with_suffix(".h").read_text()

    text = header(Pi(), "a.c")
    for fact in ("Sample time: 0.02 s", "speed [rad/s], -50 to 50", "voltage [V], -0.7 to 10.1"):
        assert fact in text
    headers = (text, header(Pi(), "b/"), header(Other(), "c.h"))
    same, again, other = (re.search(r"hash: (\w+)", text)[1] for text in headers)
    assert same == again != other


def test_readings_too_fine_for_float_compile_only_in_double():
    source = Pi(centre=1e6).export("pi.c")
    assert Compiled(source)([1e6, 1e6 + 0.01]) == pytest.approx(0.271)
    with pytest.raises(AssertionError, match="too few digits"):
        Compiled(source, single=True)


def test_code_that_differs_from_its_controller_is_not_kept(monkeypatch):
    monkeypatch.setitem(c_function._INFIX, "sub", c_function._INFIX["add"])
    with pytest.raises(ExportError, match="other actions"):
        Pi().export("pi.c")
    assert not list(Path().iterdir())


def test_exporting_needs_no_compiler(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        Pi().export("pi.c")
    assert self_test("pi") == 0


def test_a_header_of_the_users_stops_the_whole_export():
    Path("pi.h").write_text("mine")
    with pytest.raises(OverwriteError, match=r"pi\.h"):
        Pi().export("pi.c")
    assert [path.name for path in Path().iterdir()] == ["pi.h"]


def test_the_c_of_an_lqr_closes_the_loop_on_pendulum():
    env = gym.make("Pendulum-v1")
    with closing(PlantSource("Pendulum-v1").make()) as plant:
        lqr = plant.lqr()
    control = Compiled(lqr.export("pendulum.c"))
    observation, _ = env.reset(seed=0, options={"x_init": 0.3, "y_init": 0.3})
    for _ in range(200):
        action = control(observation)
        assert action == pytest.approx(lqr(observation), abs=4e-9)
        observation, *_ = env.step(action)
    assert observation == pytest.approx([1, 0, 0], abs=1e-3)


def test_a_run_keeps_its_plants_names_units_and_limits_for_the_header():
    def tank():
        return slc.Plant(
            lambda x, u: u - 0.5 * x,
            dt=0.25,
            action_bounds=(0, 3),
            start_bounds=([1], [3]),
            limits=(0, 4),
            Q=1,
            R=1,
            equilibrium=[2],
            equilibrium_action=[1],
            states=["level [m]"],
            inputs=["inflow [m³/s]"],
        )

    folder = short_run(env=tank).dir
    header = slc.load(folder).export("tank.c").with_suffix(".h").read_text(encoding="utf-8")
    for fact in ("time: 0.25 s", "level [m], 0 to 4", "inflow [m³/s], 0 to 3", "resting one: 1."):
        assert fact in header


def test_the_c_of_a_corrected_lqr_follows_its_agent_through_a_swing():
    agent, env = short_run(keep_best=False).agent, gym.make("Pendulum-v1")
    control, corrections = Compiled(agent.export("pendulum.c")), []
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        action, row = control(observation), observation[None].astype(float)
        assert action == pytest.approx(agent.policy(row)[0], abs=4e-9)
        corrections.append(action - agent.regulator(None, row, numpy_ops)[1])
        observation, *_ = env.step(action)
    assert np.abs(corrections).max() > 1e-4

    bare = dataclasses.replace(agent, weights=silenced(agent.weights))
    hashes = [controller_hash(law, 3) for law in (agent.law, bare.law, agent.regulator)]
    assert hashes[0] != hashes[1] == hashes[2]
