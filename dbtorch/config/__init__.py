"""Options checked against signatures, and things built from them by name or by `_target_`."""
