"""Tracing one call of a compiled function, and explaining why it had to be traced."""
