"""`hf-astra explain`: the votes, the weights and both answers for some texts."""

import json
from dataclasses import asdict

from ..errors import InputError
from . import serving
from .terminal import printable


def main(argv: list[str]) -> None:
    parser = serving.parser("explain", "Show how the teacher weighs the student and the rules.", needs_input=False)
    parser.add_argument("text", nargs="*", help="Texts to explain, in place of --input_file.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object a line.")
    flags = parser.parse_intermixed_args(argv)
    if bool(flags.text) == bool(flags.input_file):
        raise InputError("Give some texts, or --input_file.")
    predictor = serving.load(flags)
    for inputs in [flags.text] if flags.text else (rows for _, rows in serving.batches(flags, predictor)):
        for found in predictor.explain(inputs):
            lines = [json.dumps(asdict(found))] if flags.json else [*map(printable, str(found).split("\n")), ""]
            print(*lines, sep="\n")
