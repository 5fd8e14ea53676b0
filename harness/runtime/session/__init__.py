"""The public session classes, and their creation, resumption and shutdown."""
