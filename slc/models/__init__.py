"""A plant's equations as one function: tracing, integration, linearisation and the LQR."""
