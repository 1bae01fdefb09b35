"""The `remit` program."""


def main() -> None:
    from remit.cli import cli

    cli(prog_name="remit")


if __name__ == "__main__":
    main()
