"""A conversation as a pure state machine: commands record events, and the state is derived from them."""
