"""Unicode as the reference sees it, from tables that the scripts in scripts/ probe."""
