"""Texts as vectors or token ids, and the models that make those."""
