"""Uses of finished ids: reading them back, tracing them, and mixing them into a training set."""
