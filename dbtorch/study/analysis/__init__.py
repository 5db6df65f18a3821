"""What a study tells its owner."""
