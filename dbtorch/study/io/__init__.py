"""Logs, pairs, prompts and sheets: the tables that go into a study and come out."""
