# Han et al.'s (2020) comparison of LAC with SAC, on the cart-pole, at this library's settings.
# For stable-learning-control's larger networks and longer runs, add the flag `--preset slc`.
exp_name: han2020_cartpole
alg_name: lac sac
env_name: slc/CartPoleCost-v1
preset: cartpole
seed: 0 1 2 3 4 5 6 7 8 9
