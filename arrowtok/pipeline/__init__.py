"""Runs over files, in bounded memory: encode, decode, chunk, mix and verify."""
