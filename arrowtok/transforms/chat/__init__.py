"""Turns conversations, or prompts and completions, into `input_ids` and `labels`.

`encoding.py` runs these steps. docs/chat.md has the rules.

    values.py      Arrow columns as Python values
    messages.py    validates the messages, and adapts them to the template
    rendering.py   renders a batch, with the template that template_choice.py picks
    turns.py       decides the loss mask: the spans of the text that are trained on
    loss_mask.py   encodes the text, and turns those spans into labels
"""
