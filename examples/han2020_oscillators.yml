# Han et al.'s (2020) comparison of LAC with SAC, on both gene networks, at this library's settings.
# For stable-learning-control's larger networks and longer runs, add the flag `--preset slc`.
exp_name: han2020_oscillators
alg_name: lac sac
env_name: slc/Oscillator-v1 slc/OscillatorComplicated-v1
preset: oscillator
seed: 0 1 2 3 4 5 6 7 8 9
