"""Runs over files, in bounded memory: encode, decode, chunk, mix and verify. Start at run.py."""
