"""Looking at tokens and at corpora: `tok.show`, `arrowtok.stats` and `arrowtok.compare`."""
