"""`python -m arrowtok`."""

from arrowtok.cli import main

if __name__ == "__main__":
    main()
