"""What a study's answers show by themselves, without its model."""
