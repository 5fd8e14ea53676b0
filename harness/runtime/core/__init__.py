"""The state and services that all features of a session share: event log, journal, model connection and hooks."""
