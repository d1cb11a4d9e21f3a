"""`arrowtok.mix`: a weighted, shuffled mixture of finished outputs."""
