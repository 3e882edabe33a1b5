"""Evidence about a controller: evaluation, stability, robustness, plots and the report."""
