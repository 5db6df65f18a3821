"""Settings tuned from duels: a Gaussian process, and the search for the next pair."""
