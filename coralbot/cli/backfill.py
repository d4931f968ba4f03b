import click


@click.command()
def backfill() -> None:
    pass
