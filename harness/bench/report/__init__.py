"""The benchmark's model ranking, and its text, JSON, CSV and HTML output."""
