"""Conversations and completions as `input_ids` and `labels`. docs/chat.md has the rules.

Arrow --values--> Python --messages--> template --turns--> text and spans --labels--> Arrow
"""
