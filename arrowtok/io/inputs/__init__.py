"""The input files of a run, as one stream of tables."""
