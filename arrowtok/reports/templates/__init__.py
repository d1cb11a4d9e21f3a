"""The Jinja templates and style sheets of html.py."""
