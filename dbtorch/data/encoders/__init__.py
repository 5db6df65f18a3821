"""Columns and arrays, turned into a model's contexts."""
