"""The loop over the rows of a job, and its outputs: ids and offsets."""
