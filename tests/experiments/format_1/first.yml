alg_name: sac_pytorch
steps: 20
steps_per_epoch: 10
hidden_sizes: [2]
max_ep_len: 10
num_test_episodes: 1
gamma: 0.5 0.9
