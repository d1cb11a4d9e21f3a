"""Numba kernels: arrays in, arrays out. Nothing here knows of Arrow, files or pools.

The stages of a tokenizer are in `split`, `normalize`, `cache`, `bpe` and `models`, and `encode`
runs them over rows. `tokens` works on finished ids, `io` on file formats, and `train` on new
vocabularies. `compiler` turns them all into machine code when the package is built, and
`runtime` loads and calls that code.
"""
