"""Exported C, on the host and on a Cortex-M4.

For each controller: it closes the loop beside its Python original; a step is timed beside ONNX
Runtime; and the self-test runs under the sanitizers and under QEMU, which also counts
instructions. Needs gcc, and Debian's gcc-arm-none-eabi and qemu-system-arm.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import timeit
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import onnxruntime

import slc
from slc.algos.ops import numpy_ops
from slc.plants.source import PlantSource

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import plants, servo_plants
from tests.deployment.compiled import STRICT, Compiled

PLANTS = {"pendulum": "Pendulum-v1", "swing_up": plants.swing_up, "dc_servo": servo_plants.dc_servo}
M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-O2"]
M4 += ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "-nostartfiles"]
M4 += ["--specs=nano.specs", "--specs=nosys.specs", "-T", "board.ld"]
EPISODES, CALLS = 5, 50

BOARD = """
MEMORY { FLASH : ORIGIN = 0, LENGTH = 4M  RAM : ORIGIN = 0x20000000, LENGTH = 64K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.ex*) } > FLASH
    .data : { *(.data*) } > RAM
    .bss : { *(.bss*) } > RAM
}
"""
# QEMU's loader fills RAM, and semihosting carries the result out as the exit status.
START = """
#include "law.h"
static int run(void);
void start(void) {
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* switches the FPU on */
    unsigned result[2] = {0x20026, (unsigned)run()};
    __asm__ volatile("mov r0, #0x20; mov r1, %0; bkpt 0xAB" : : "r"(result) : "r0", "r1", "memory");
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20010000, start};
"""
SELF_TEST = "static int run(void) { return law_self_test() != 0; }"
# Returns the stack's depth in units of 64 bytes, from how much of a pattern is overwritten.
STEPS = """
#include "readings.h"
static int run(void) {
    law_memory memory; law_real action[law_ACTIONS];
    volatile unsigned *top; int depth = 4000;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int i = 1; i <= PAINT; i++) top[-i] = 0xA5A5A5A5;
    law_reset(&memory);
    for (int k = 0; k < COUNT; k++) law_step(&memory, readings[k], action);
    while (PAINT && top[-depth] == 0xA5A5A5A5) depth--;
    return PAINT ? (4 * depth + (int)sizeof memory + 63) / 64 : 0;
}
"""
HOST = """
#include <stdio.h>
#include <time.h>
#include "law.h"
#include "readings.h"
int main(void) {
    law_memory memory; law_real action[law_ACTIONS]; double best = 1;
    int count = sizeof readings / sizeof *readings;
    for (int repeat = 0; repeat < 9; repeat++) {
        clock_t start = clock();
        for (int k = 0; k < 200 * count; k++) {
            if (k % count == 0) law_reset(&memory);
            law_step(&memory, readings[k % count], action);
        }
        double each = (double)(clock() - start) / CLOCKS_PER_SEC / (200 * count);
        best = each < best ? each : best;
    }
    return printf("%g", best) < 0;
}
"""


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def closed_loop(agent, env, single: bool) -> tuple[float, float, np.ndarray]:
    """With the C in the loop: its largest difference, the mean cost, and the last episode."""
    low, high = agent.interface.bounds
    control, worst, total = Compiled("law.c", len(low), single, "-O2"), 0.0, 0.0
    with closing(PlantSource(env).make()) as plant:
        for seed in range(EPISODES):
            control.reset()
            memory, rows, done = agent.law.first_memory[None], [plant.reset(seed=seed)[0]], False
            while not done:
                action = control(rows[-1])
                memory, expected = agent.law(memory, rows[-1][None].astype(float), numpy_ops)
                worst = max(worst, (abs(action - expected[0]) / (high - low)).max())
                observation, reward, terminated, truncated, _ = plant.step(action)
                rows.append(observation)
                total, done = total - reward, terminated or truncated
    return worst, total / EPISODES, np.array(rows[:-1], float)


def on_host(flags: list[str]) -> float:
    sources = ["-Dlaw_TEST_MAIN", "law.c", "law_selftest.c", "-lm"]
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    output("gcc", *STRICT, *flags, *sanitizers, *sources, "-o", "test")
    output("./test")
    Path("host.c").write_text(HOST)
    output("gcc", "-O2", *flags, "host.c", "law.c", "-lm", "-o", "host")
    return float(output("./host"))


def in_onnx_runtime(agent, row: np.ndarray) -> float:
    session = onnxruntime.InferenceSession(agent.export("law.onnx"))
    values = {"observation": row, "memory": agent.law.first_memory}
    inputs = {end.name: np.float32([values[end.name]]) for end in session.get_inputs()}
    return min(timeit.repeat(lambda: session.run(None, inputs), number=CALLS, repeat=400)) / CALLS


def in_qemu(main: str, flags: list[str], *options: str) -> int:
    Path("start.c").write_text(START + main)
    sources = ["start.c", "law.c", "law_selftest.c", "-lm"]
    output("arm-none-eabi-gcc", *M4, *flags, *sources, "-o", "law.elf")
    board = ["-M", "mps2-an386", "-display", "none", "-nic", "none", "-semihosting"]
    command = ["qemu-system-arm", *board, "-kernel", "law.elf", *options]
    return subprocess.run(command, capture_output=True, timeout=300).returncode


def on_cortex_m4(flags: list[str], steps: int = 10) -> str:
    Path("board.ld").write_text(BOARD)
    passed = in_qemu(SELF_TEST, flags) == 0
    stack = 64 * in_qemu(STEPS, [*flags, f"-DCOUNT={steps}", "-DPAINT=4000"])
    counts = []
    for count in (0, steps):  # QEMU logs a line for each instruction
        tracing = ["-singlestep", "-d", "exec,nochain", "-D", "trace.log"]
        in_qemu(STEPS, [*flags, f"-DCOUNT={count}", "-DPAINT=0"], *tracing)
        with open("trace.log") as log:
            counts.append(sum(1 for _ in log))
    roots = ["-Wl,-e,law_step", "-Wl,-u,law_reset"]
    output("arm-none-eabi-gcc", *M4, *flags, *roots, "law.c", "-lm", "-o", "law.elf")
    text, data, zeros = map(int, re.findall(r"\d+", output("arm-none-eabi-size", "law.elf"))[:3])
    return (
        f"self-test {'passed' if passed else 'FAILED'}, {(text + data) / 1000:.1f} kB of flash, "
        f"{(stack + data + zeros) / 1000:.1f} kB of RAM, "
        f"{(counts[1] - counts[0]) / steps:,.0f} instructions a step"
    )


def measure(agent, env) -> None:
    agent.export("law.c")
    for single in (False, True):
        flags = ["-Dlaw_SINGLE"] * single
        worst, cost, rows = closed_loop(agent, env, single)
        table = ",\n".join("{" + ", ".join(map(repr, row)) + "}" for row in rows.tolist())
        declaration = f"static const law_real readings[][law_OBSERVATIONS] = {{\n{table}}};\n"
        Path("readings.h").write_text(declaration)
        ours, theirs = 1e6 * on_host(flags), 1e6 * in_onnx_runtime(agent, rows[0])
        precision = "single" if single else "double"
        print(f"  {precision}: cost {cost:.4f}, off by {worst:.1e} of the range")
        print(f"    host: {ours:.2f} µs a step; ONNX Runtime from Python {theirs:.1f} µs")
        print(f"    Cortex-M4: {on_cortex_m4(flags)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=list(PLANTS))
    parser.add_argument("--algo", default="mlac")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()
    for name in options.plants:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            # The last policy, since the best may be the bare LQR, which has no network to measure.
            keywords = {"seed": 0, "quiet": True, "keep_best": False, "steps": options.steps}
            agent = slc.run(options.algo, "pytorch", PLANTS[name], **keywords).agent
            print(f"{name}, {options.algo}")
            measure(agent, PLANTS[name])


if __name__ == "__main__":
    main()
