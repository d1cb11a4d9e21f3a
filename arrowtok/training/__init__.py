"""From token ids to training data: conversations, packing and the files that trainers read."""
