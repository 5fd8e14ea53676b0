"""Journal persistence: files, SQLite and PostgreSQL."""
