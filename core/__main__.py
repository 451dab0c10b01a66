"""`python -m samefold` is the `samefold` command."""

from samefold.experiments.cli.main import main

if __name__ == "__main__":
    main()
