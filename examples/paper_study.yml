# The Φ-critic paper's study: Condition A (ppo) and Condition B (ppo_phi).
# `python examples/paper_study.py` runs this file and writes the paper's tables and figures.
exp_name: paper_study
alg_name: ppo ppo_phi
env_name: Pendulum-v1
preset: paper
seed: 0 1 2 3 4
num_test_episodes: 0  # the paper evaluates only after training
