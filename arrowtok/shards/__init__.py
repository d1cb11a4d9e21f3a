"""Stored token ids: the manifest, the shard writer, the reader and the integrity check."""
