"""The `placvol` command. Each subcommand imports the library when it runs, so `--help` stays quick."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from placvol import __version__
from placvol.errors import PlacvolError

# Each is the function of that name in the module of that name.
COMMANDS = (
    "demo", "run", "inspect", "convert", "segment", "postprocess", "measure", "analyse", "review",
    "annotate", "train", "evaluate", "simulate", "fuse", "pelvic-floor",
)  # fmt: skip


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f".{name}", __package__), name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PlacvolError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly, as `placvol inspect | head` should
        except OSError as error:
            raise click.ClickException(f"{error}. Check the path, its permissions and the disk.") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="placvol")
def main() -> None:
    """Placental volumes, MoMs and ROC curves from first-trimester 3D ultrasound.

    Everything runs on this computer; nothing uses the network. Start with `placvol demo -o demo`.
    """
    # Imports make many objects that never die, and searching them for cycles slows the start and the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
