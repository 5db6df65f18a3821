"""The records that pass between layers, and the small tools that all of them use."""
