"""A study's SQLite file. All SQL is here."""
