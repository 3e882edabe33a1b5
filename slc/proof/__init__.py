"""Proofs that a sampled closed loop stays within its limits and converges to its goal."""
