"""`arrowtok.stats`, `arrowtok.compare` and `tok.show`.

    stats, compare   api.py reads the data (batches.py, files.py, ids.py), counts it
                     (corpus_counts.py, token_counts.py) and computes tables (metrics.py);
                     stats_report.py and comparison_report.py lay those out
    show             view.py encodes one text, and token_layout.py lays its tokens out

html.py and terminal.py render both layouts, with the user's text escaped by escaping.py.
"""
