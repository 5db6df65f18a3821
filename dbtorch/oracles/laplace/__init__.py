"""A last linear layer with a normal posterior: its features, prior and fit."""
