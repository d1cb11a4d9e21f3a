"""The piece cache: from the bytes of a piece to its ids."""
