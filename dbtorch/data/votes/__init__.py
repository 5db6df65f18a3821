"""Logs of votes: their columns, their verdicts and their counts."""
