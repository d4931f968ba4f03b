from click.testing import CliRunner

from coralbot.cli import main


def run(data, *arguments):
    return CliRunner().invoke(main, [f"--data={data.root}", *map(str, arguments)], catch_exceptions=False)
