"""The journal's storage format: records, checkpoints and migrations."""
