"""Running a method's phases on the Trainer: batches, inference, ranks, checkpoints and results."""
