"""Where read models are kept: Postgres or SQLite, behind one interface."""
