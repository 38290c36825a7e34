"""The entry point. Each command is imported only when it runs, so that help is instant."""

import atexit
import gc
import logging
import os
import sys
from importlib import import_module

from .. import __version__
from ..errors import InputError, TrainingError, nearest

COMMANDS = {
    "train": "Train a classifier or tagger. With no data flags, on the example that ships with the package.",
    "predict": "Label a file of any size with a trained model.",
    "rules": "Show what each rule covers and how often it is right, without training.",
    "explain": "Show the votes, the weights and the answers for some texts.",
    "suggest": "Suggest new keyword rules, or the next rows to label.",
    "benchmark": "Compare methods, models and seeds, on public data sets or on your files.",
}


def main(argv: list[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    if not argv or argv[0] in ("-h", "--help"):
        lines = [f"  {name:<10} {text}" for name, text in COMMANDS.items()]
        print("usage: hf-astra COMMAND [--help] ...", "", *lines, sep="\n")
        return
    if argv[0] == "--version":
        print(__version__)
        return
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    # The libraries' imports make millions of lasting objects, which the collector would walk then and again at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        if argv[0] not in COMMANDS:
            raise InputError(f"There is no command {argv[0]!r}. {nearest(argv[0], COMMANDS)}")
        import_module(f"{__package__}.{argv[0]}").main(argv[1:])
    except BrokenPipeError:
        sys.exit(141)
    except (InputError, TrainingError, OSError) as error:
        print(f"hf-astra: error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        print("hf-astra: interrupted.", file=sys.stderr)
        sys.exit(130)
