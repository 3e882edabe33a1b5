"""Writing a controller for the place where it will run."""
