"""Starting, running and resuming a run."""
