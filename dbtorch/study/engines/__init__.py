"""What fits a study's model, proposes its pairs and predicts: a learner, or a Gaussian process."""
