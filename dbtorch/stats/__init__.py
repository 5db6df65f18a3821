"""Likelihoods, and the formulas that several models share."""
