"""Break each bound in a copy of the proof, and see a test fail: python -m benchmarks.mutants"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BOUNDS, SETS, TRAPS = (f"tests/proof/test_{name}.py" for name in ("bounds", "sets", "traps"))
MUTANTS = [
    ("relaxations", "LIBRARY = 2.0**-46", "LIBRARY = 0.0", BOUNDS),
    ("relaxations", "TINY = 1e-200", "TINY = 0.0", BOUNDS),
    ("relaxations", "(b - a) / 8", "(b - a) / 8.1", BOUNDS),
    ("relaxations", "for kink in (p, q)", "for kink in (p, p)", BOUNDS),
    ("relaxations", "under = low = 0.0", "low = 0.0", BOUNDS),
    ("relaxations", "offset = -0.5 if", "offset = -0.4 if", BOUNDS),
    ("relaxations", "half = math.pi if", "half = 3.0 if", BOUNDS),
    ("relaxations", "2 * top - min(ga, gb)", "top", BOUNDS),
    ("relaxations", "peak = 0.25 if", "peak = 0.3 if", BOUNDS),
    ("relaxations", "return 2 * low * low * low, 2 *", "return low * low * low, 1 *", BOUNDS),
    ("relaxations", "a if p < 2 else b", "b if p < 2 else a", BOUNDS),
    (
        "relaxations",
        "op.EXP:\n        return low, high",
        "op.EXP:\n        return low, low",
        BOUNDS,
    ),
    ("relaxations", "-1 / a / a", "-1 / b / b", BOUNDS),
    ("relaxations", "return -high, -low", "return low, high", BOUNDS),
    ("relaxations", "min(0.25,", "min(0.2,", BOUNDS),
    ("relaxations", "LIBRARY, 0.77", "LIBRARY, 0.7", BOUNDS),
    ("relaxations", "TINY, 0.65", "TINY, 0.55", BOUNDS),
    ("relaxations", "1.1284 *", "1.0 *", BOUNDS),
    ("relaxations", "if b - a < 0.5", "if b - a < 1.5", BOUNDS),
    ("affine", "(count + 4) * EPSILON * size", "0.0", BOUNDS),
    ("affine", "slack = (count + 2) * EPSILON", "slack = 0.0", BOUNDS),
    ("affine", "            error += fresh\n", "            pass\n", BOUNDS),
    ("affine", "0.5 * (above - below)", "0.5 * (below - above)", BOUNDS),
    ("affine", "0.5 * gap *", "0.4 * gap *", BOUNDS),
    ("affine", "high if case >> forks & 1 else low", "low", SETS),
    ("derivatives", "jump = zero if", "jump = zero if True or", BOUNDS),
    ("reduction", "table[_GROWTH, best] += abs(share)", "table[_GROWTH, best] += share", SETS),
    ("reduction", "table[_BOX, i] = rows[first + i].error", "table[_BOX, i] = 0.0", SETS),
    ("following", "rest += abs(generator(", "rest += 0 * abs(generator(", SETS),
    ("following", "<= course.radius * course.radius", "<= 9 * course.radius**2", TRAPS),
    ("following", "if x.low <= cell.cut < x.high", "if False", TRAPS),
    ("following", "and limit.decisive", "", TRAPS),
    ("loop", "in tracer.flat(step.excess)[0].operands()", "in []", TRAPS),
    ("local", "return sum(gains) * _UP", "return gains[0] * _UP", SETS),
    ("local", "and inside.all()", "", TRAPS),
    ("local", "drift * _UP <= (1 - slope) * radius", "True", SETS),
]


def caught(module, right, wrong, tests):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("slc", "tests", "benchmarks", "examples"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("*.nb?"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        source = copy / "slc" / "proof" / f"{module}.py"
        text = source.read_text(encoding="utf-8")
        assert text.count(right) == 1, right
        source.write_text(text.replace(right, wrong), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-xq", "--tb=no", tests],
            cwd=copy,
            env=os.environ | {"PYTHONPATH": folder},
            capture_output=True,
            text=True,
        )
    return next((line for line in done.stdout.splitlines() if line.startswith("FAILED")), None)


if __name__ == "__main__":
    chosen, missed = [int(index) for index in sys.argv[1:]] or range(len(MUTANTS)), 0
    for index in chosen:
        failure = caught(*MUTANTS[index])
        missed += failure is None
        print(f"{index} {MUTANTS[index][1]!r}: {failure or 'NOT CAUGHT'}", flush=True)
    sys.exit(missed)
