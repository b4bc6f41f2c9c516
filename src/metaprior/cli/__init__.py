"""The command line. Commands import their work when they run, so that --help is quick."""

import sys

import typer

from metaprior.cli import registry_commands
from metaprior.cli.output import say
from metaprior.cli.predict import predict
from metaprior.cli.verify import verify
from metaprior.common.errors import MetapriorError

app = typer.Typer(
    help="Turn past studies into the prior for the next one.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(predict)
app.add_typer(registry_commands.app, name="registry")
app.command()(verify)


def main() -> None:
    try:
        app()
    except MetapriorError as error:
        say(f"Error: {error}", err=True)
        sys.exit(2)
