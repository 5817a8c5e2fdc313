"""The entry point of `python -m annotate_app`, which is the same as the `annotate` command."""

from annotate_app.cli import main

if __name__ == "__main__":
    main()
