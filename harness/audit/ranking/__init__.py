"""Prices usage on other models and ranks them, for both `harness audit` and `harness bench`."""
