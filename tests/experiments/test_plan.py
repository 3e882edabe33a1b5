import codecs
from pathlib import Path

import gymnasium as gym
import pytest
from click.testing import CliRunner

from slc.cli import main
from slc.errors import SlcError
from slc.experiments import sweep

CLEAN = """\
alg_name: lac
exp_name: ring
env_name: "stable_gym:Oscillator-v1"
ac_kwargs:
  hidden_sizes:
    actor: [8, 8]
    critic: [8, 4]  # a comment
  activation: "nn.ReLU"
opt_type: "minimize"
epochs: 3
steps_per_epoch: 100
target_entropy:
adaptive_temperature:
lr_a: "1e-4, 1e-3, 0.001"
replay_size: "int(1e5)"
seed: 0 234 0 7
"""


def planned(content, **overrides):
    Path("x.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return sweep("x.yml", dry_run=True, **overrides).runs


def test_a_file_means_the_product_of_its_distinct_values():
    runs = planned(CLEAN)
    expected = [(rate, seed) for rate in (1e-4, 1e-3) for seed in (0, 234, 7)]
    assert [(run.variant.settings.lr_a, run.seed) for run in runs] == expected
    settings = runs[0].variant.settings
    assert settings.hidden_sizes == {"actor": (8, 8), "critic": (8, 4)}
    assert (settings.steps, settings.replay_size, settings.target_entropy) == (300, 100_000, None)
    assert len({run.dir for run in runs}) == 6
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n"),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace('"', ""),
        CLEAN.replace("alg_name: lac", "Alg_Name: LAC").replace("actor", "Actor"),
        CLEAN.replace("Oscillator", "oscillator").replace("minimize", "Minimise"),
        CLEAN.replace("steps_per_epoch: 100", "steps-per-epoch: 0100"),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(saved):
    assert [run.dir for run in planned(saved)] == [run.dir for run in planned(CLEAN)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))
HUNDRED = " ".join(map(str, range(1, 101)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lr_a: fast", "lr_a"),
        ("gama: 0.9", "Did you mean 'gamma'"),
        ("gamma: 0.9 1.5", "gamma"),
        ("seed: 0 x", "seed"),
        ("gamma: 0.9\ngamma: 0.8", "Duplicate key gamma, on lines 1 and 2"),
        ("alg_name: lac\nALGO: sac", "Duplicate key algo"),
        ("alg_name: lca", "alg_name"),
        ("env_name: Pendulum-v9", "env_name"),
        ("env_kwargs: {gravity: 3}", "env_kwargs"),
        ("alg_name: ppo_phi\nenv_name: slc/Oscillator-v1", "phi"),
        ("alg_name: sac\nalpha3: 1", "alpha3"),
        ("start_policy: nowhere", "start_policy"),
        ("seed: [0, 1]", "write `seed: 0 1`"),
        ("hidden_sizes: 64, 64", "write [64, 64]"),
        ("lr_a: 0,001", "a comma separates values"),
        ("steps: \"__import__('os').mkdir('ran')\"", "steps"),
        ("steps: !!python/object/apply:os.mkdir [ran]", "Line 1"),
        ("actor_critic: os.mkdir", "actor_critic"),
        ("ac_kwargs:\n\tactivation: relu", "not tabs"),
        ("", "key: value"),
        (BOMB, "limit is 10,000 values"),
        ("a: &a [*a]", "limit is 10,000 values"),
        (f"seed: {HUNDRED}\nsteps: {HUNDRED}\nlr_a: {HUNDRED}", "1,000,000 runs"),
        ("#" * 100_001, "100,000 bytes"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_names_the_file_and_its_cause(content, message):
    Path("x.yml").write_text(content)
    result = CliRunner().invoke(main, ["sweep", "x.yml"])
    assert result.exit_code == 1
    assert "x.yml" in result.output
    assert message in result.output
    assert [path.name for path in Path().iterdir()] == ["x.yml"]


def test_flags_override_the_file_and_each_run_is_a_line():
    Path("x.yml").write_text(CLEAN + "use_wandb: True\nwandb_group: a b\ndevice: gpu:1\n")
    flags = "--dry-run --steps 50 --seed 1,2 --lr-a 0.5 --hidden-sizes 4,4 --out here"
    result = CliRunner().invoke(main, ["sweep", "x.yml", *flags.split()])
    lines = result.stdout.splitlines()
    assert len(lines) == 2
    assert all("50 steps" in line and "here" in line for line in lines)
    assert result.stderr == "Note: slc does not act on use_wandb, wandb_group.\n"


def test_an_override_for_one_network_keeps_the_other():
    (run,) = planned("hidden_sizes: [4]", hidden_sizes={"actor": [2]})
    assert run.variant.settings.hidden_sizes == {"actor": (2,), "critic": (4,)}


def test_a_setting_varies_only_the_algorithms_that_have_it():
    runs = planned("alg_name: lac_pytorch, sac ppo_phi_tf2\nalpha3: 0.1 1")
    assert [run.variant.label for run in runs] == [
        "lac pytorch alpha3=0.1",
        "lac pytorch alpha3=1",
        "sac tf2",
        "ppo_phi tf2",
    ]


def test_networks_and_plant_keywords_vary_too():
    runs = planned('hidden_sizes: "[4, 4] [8]"\nenv_kwargs:\n  g: 1e1 2')
    found = [
        (r.variant.settings.hidden_sizes["actor"], r.variant.settings.env_kwargs) for r in runs
    ]
    assert found == [(sizes, {"g": g}) for sizes in ((4, 4), (8,)) for g in (10.0, 2)]


def test_in_python_lists_and_ranges_give_the_values():
    runs = sweep(algo=["lac", "sac"], seed=range(3), hidden_sizes=[4, 4], dry_run=True).runs
    assert len(runs) == 6
    with pytest.raises(SlcError, match="limit is 10,000"):
        sweep(seed=range(10**12))


def test_a_name_stays_inside_the_output_folder():
    (run,) = planned("exp_name: ../../<b>x</b>")
    assert run.dir.resolve().is_relative_to(Path("runs").resolve())


def test_a_variant_keeps_its_folder_until_its_results_could_differ():
    (first,) = planned("gamma: 0.9")
    first.dir.mkdir(parents=True)
    same, other = planned("gamma: 0.90 0.5\ndevice: gpu")
    assert same.dir == first.dir != other.dir
    assert planned("gamma: 0.9\nepochs: 1")[0].dir != first.dir


def test_functions_of_one_name_are_told_apart():
    plants = [lambda g=g: gym.make("Pendulum-v1", g=g) for g in (1.0, 2.0)]
    runs = sweep(env=plants, dry_run=True).runs
    assert len({run.dir for run in runs}) == len({run.variant.label for run in runs}) == 2


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "examples").glob("*.yml")), ids=lambda p: p.name
)
def test_the_shipped_files_compare_two_algorithms_over_seeds(path):
    runs = sweep(path, dry_run=True).runs
    assert len({run.variant.algo for run in runs}) == 2
    assert len({run.seed for run in runs}) >= 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("env_kwargs: {g:3.7}", "Bad env_kwargs.*Write `g: 3.7`"),
        ("env_kwargs: {g=3.7}", "Bad env_kwargs.*Write `g: 3.7`"),
        ("env_kwargs: {g 3.7}", "Bad env_kwargs.*Write `g: 3.7`"),
        ("env_kwargs: {g}", "Write `g: VALUE`"),
        ("env_kwargs: {g: 9,81}", "env_kwargs.g=9,81.*ambiguous"),
        ("env_kwargs:\n  g: 9,81", "env_kwargs.g='9,81'.*ambiguous"),
        ("hidden_sizes: {actor:32}", "Bad hidden_sizes.*Write `actor: 32`"),
        ("hidden_sizes: [1,024, 512]", "hidden_sizes=1,024.*ambiguous"),
        ("steps: 12,500", "steps.*ambiguous"),
        ("steps: 1,250,000 2000", "steps.*ambiguous"),
        ("steps: 10.000", "steps.*ambiguous"),
        ("steps: 5000 10.000", "steps.*ambiguous"),
        ("steps: 1.000.000", "steps.*ambiguous"),
        ("steps: 10 000", "steps.*ambiguous"),
        ("epochs: 1.000", "epochs.*ambiguous"),
        ("alpha3: 1,5", "alpha3.*ambiguous"),
        ("lr_a: 2,5e-4", "lr_a.*ambiguous"),
        ("gamma: 0,9 0,99", "gamma.*ambiguous"),
        ("seed: 0\nsteps:\t100", "Line 2 has a tab"),
        ("seed: 0\nsteps:\u00a0100", "Line 2 has a no-break space"),
        ("steps: 12\u202f500", "Line 1 has a narrow no-break space"),
        ("seed: 0\nsteps:100\ngamma: 0.9", "Line 2 should be `steps: 100`"),
        ("steps = 100\ngamma: 0.9", "Line 1 should be `steps: 100`"),
        ("criteria: {max_falure_rate: 0.1}", "Did you mean 'max_failure_rate'"),
        ("```yaml\nseed: 0\n```", "Line 1 has the ``` of a Markdown block"),
        ("criteria: strict", "criteria.*mapping"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_key(content, message):
    with pytest.raises(SlcError, match=message):
        planned(content)


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("num_envs: 1,2", "num_envs", [1, 2]),
        ("steps: 100, 200  # a\u00a0comment", "steps", [100, 200]),
        ("alpha3: 1.500", "alpha3", [1.5]),
        ("alpha3: 0.5,1", "alpha3", [0.5, 1]),
        ("exp_name: 2024.10", "exp_name", ["2024.10"]),
        ("exp_name: 007", "exp_name", ["007"]),
        ("exp_name: no", "exp_name", ["no"]),
        ("env_kwargs: {g: −9.8}", "env_kwargs", [{"g": -9.8}]),
        ("env_kwargs: {g: }", "env_kwargs", [{}]),
        ("alg_name: ppo\nmax_grad_norm: none", "max_grad_norm", [None]),
        ("core: none", "core", [None]),
    ],
)
def test_what_is_clear_is_read_as_meant(content, name, values):
    assert [getattr(run.variant.settings, name) for run in planned(content)] == values


@pytest.mark.parametrize("key", ["exp_name", "out"])
def test_accents_give_one_folder_however_they_are_encoded(key):
    assert planned(f"{key}: re\u0301glage")[0].dir == planned(f"{key}: r\u00e9glage")[0].dir


def test_criteria_make_a_variant_only_where_they_end_the_training():
    def folder(content):
        return planned(content)[0].dir

    strict = "criteria: {max_failure_rate: 1e-2}\n"
    assert folder(strict) == folder("seed: 0")
    assert folder(strict + "until: stable") != folder("until: stable")
    (run,) = planned(strict, criteria={"confidence": "0.9"})
    assert run.variant.criteria == {"max_failure_rate": 0.01, "confidence": 0.9}


@pytest.mark.parametrize("limit", ["settling_time", "ripple", "steady_state_error", "overshoot"])
def test_a_dry_run_finds_a_misspelt_signal(limit):
    experiment = {"algo": "latc", "env": "slc/CartPoleCost-v1"}
    sweep(experiment | {"criteria": {limit: {"x": 1}}}, dry_run=True)
    with pytest.raises(SlcError, match=f"Bad criteria.*signal in {limit}.*xx"):
        sweep(experiment | {"criteria": {limit: {"xx": 1}}}, dry_run=True)
