"""Runs over files, in bounded memory. `api.execute` shows a whole one."""
