"""Peak memory of the default run in each backend, and memory over a long run.

The floors are a process that only imports the framework, and the replay buffer's filled rows.
"""

import argparse
import subprocess
import sys
import tempfile

import psutil

import slc

FRAMEWORKS = {"tf2": "tensorflow", "pytorch": "torch"}
MB = 1e6


def peak(code: str) -> float:
    """The most bytes that a new process holds while it runs this code."""
    report = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", f"out = {folder!r}; {code}; {report}"]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024)


def default_runs(steps: int | None) -> None:
    for backend, framework in FRAMEWORKS.items():
        floor = peak(f"import {framework}")
        run = peak(f"import slc; slc.run(backend={backend!r}, steps={steps}, out=out, quiet=True)")
        print(
            f"{backend}: default run {run / MB:.0f} MB, `import {framework}` {floor / MB:.0f} MB, "
            f"ratio {run / floor:.2f}"
        )


def long_run(steps: int, backend: str) -> None:
    """Few updates, since each block frees what it took."""
    held, process = {}, psutil.Process()

    def measure(metrics: dict[str, float], agent: slc.Agent) -> None:
        held[int(metrics["TotalEnvInteracts"])] = process.memory_info().rss

    with tempfile.TemporaryDirectory() as folder:
        buffer = slc.run(
            "latc",
            backend,
            "slc/CartPoleCost-v1",
            epochs=10,
            steps_per_epoch=steps // 10,
            replay_size=steps,
            update_every=1000,
            steps_per_update=2,
            seed=0,
            callback=measure,
            out=folder,
            quiet=True,
        ).replay_buffer
    per_step = sum(column.nbytes for column in buffer.columns.values()) / steps
    print(f"\n{'steps':>10} {'process MB':>11} {'buffer MB':>10} {'the rest MB':>12}")
    rest = []
    for step, size in held.items():
        rest.append(size - per_step * step)
        print(f"{step:10,} {size / MB:11.1f} {per_step * step / MB:10.1f} {rest[-1] / MB:12.1f}")
    print(f"the rest, last epoch / second: {rest[-1] / rest[1]:.3f} (flat: 1)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="Of the long run.")
    parser.add_argument("--backend", default="pytorch", help="Of the long run.")
    parser.add_argument("--short-steps", type=int, help="Of the default runs, to shorten them.")
    options = parser.parse_args()
    # First, while this process is small: a child's peak starts from its parent's size.
    default_runs(options.short_steps)
    long_run(options.steps, options.backend)


if __name__ == "__main__":
    main()
