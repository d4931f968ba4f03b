import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command(epilog='\b\nExample:\n  eval "$(coralbot completion bash)"')
@click.argument("shell", type=click.Choice(list(SHELLS), case_sensitive=False))
@click.pass_context
def completion(context: click.Context, /, shell: str) -> None:
    """Print the script that makes a shell complete commands and options.

    \b
    bash 4.4+  in ~/.bashrc:                   eval "$(coralbot completion bash)"
    zsh        in ~/.zshrc, after compinit:    eval "$(coralbot completion zsh)"
    fish       in ~/.config/fish/config.fish:  coralbot completion fish | source
    """
    click.echo(SHELLS[shell](context.find_root().command, {}, "coralbot", "_CORALBOT_COMPLETE").source())
