"""The on-policy and off-policy loops, and what they gather and run."""
