"""The `remit` program."""

import sys


def main() -> None:
    # A hook runs for every tool call, and loading click would double its time.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from remit import hook

        hook.main(sys.argv[2:])
    from remit.cli import cli

    cli(prog_name="remit")


if __name__ == "__main__":
    main()
