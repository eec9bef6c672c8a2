"""`python -m feedline`, the same as the `feedline` command."""

from feedline.cli.app import main

if __name__ == "__main__":
    main()
