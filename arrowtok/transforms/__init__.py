"""Operations from one table to another: chat templates, packing and chunking."""
