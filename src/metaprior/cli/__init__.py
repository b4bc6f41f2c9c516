"""The command line. Commands import their work when they run, so that --help is quick."""

import sys

import typer

from metaprior.cli import registry_edits as edits
from metaprior.cli import registry_views as views
from metaprior.cli.fishbase import fishbase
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
registry = typer.Typer(
    help="Keep, correct and share collections of past studies.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
registry.command("list")(views.list_collections)
EDITS = (edits.add, edits.update, edits.retract)
for command in (views.show, *EDITS, views.log, views.diff, views.export, fishbase):
    registry.command()(command)
app.command()(predict)
app.add_typer(registry, name="registry")
app.command()(verify)


def main() -> None:
    try:
        app()
    except MetapriorError as error:
        say(f"Error: {error}", err=True)
        sys.exit(2)
