"""The report, and learning curves."""
