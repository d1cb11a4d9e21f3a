"""The interface of a model, and the kernels of WordPiece and Unigram."""
