"""The entry point for `python -m harness.cli`."""

from harness.cli import main

if __name__ == "__main__":
    main()
