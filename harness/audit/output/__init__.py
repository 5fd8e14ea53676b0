"""Renders an audit as text, JSON or HTML. The HTML page also serves `harness bench`."""
