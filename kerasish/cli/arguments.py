"""The command's arguments and help."""

import argparse
import csv
import math
from collections.abc import Callable
from typing import Any, NoReturn

import kerasish


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kerasish: error: {message}. See: {self.prog} --help\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]


def _number(kind: type, low: float, high: float = math.inf) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not low < kind(text) < high:
            raise argparse.ArgumentTypeError(f"must be above {low}{f' and below {high}' * (high < math.inf)}")
        return kind(text)

    return number


def _ending(*suffixes: str) -> Callable[[str], str]:
    def path(text: str) -> str:
        if not text.lower().endswith(suffixes):
            raise argparse.ArgumentTypeError(f"{text} must end in {' or '.join(suffixes)}")
        return text

    return path


def _model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a .keras or HDF5 file, an unzipped .keras, or a model's JSON")
    command.add_argument("--weights", metavar="FILE", help="weights to load into it, as a JSON model needs")


def _data(command: argparse.ArgumentParser) -> None:
    _model(command)
    command.add_argument("data", metavar="DATA", help="a CSV, TSV, .npy, .npz or HDF5 file, or a folder of images")
    add = command.add_argument
    add("--batch-size", type=_number(int, 0), default=32, metavar="N", help="default: %(default)s")
    add("-q", "--quiet", action="store_true", help="show no progress")
    add = command.add_argument_group("reading DATA").add_argument
    add("--columns", type=_names, metavar="A,B", help="the columns or arrays that the model reads, in its order")
    add("--ignore", type=_names, default=[], metavar="A,B", help="columns or arrays that it does not read")
    add("--divide-by", type=_number(float, 0), metavar="N", help="scale the inputs, as by 255 for pixels")
    add("--encoding", help="of a table that is neither Unicode nor Windows-1252")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, if its numbers leave doubt")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a table has a header, if that is in doubt")


def _targets(command: argparse.ArgumentParser) -> None:
    _data(command)
    add = command.add_argument
    add("--target", type=_names, default=[], metavar="A,B", help="the columns or arrays to predict; not for images")
    add("--loss", metavar="NAME", help="by default the saved one, or else one that suits the last activation")
    add("--metrics", type=_names, metavar="A,B", help="by default the saved ones")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="kerasish", description="Inspect, run, train and convert Keras models, without a script.")
    top.add_argument("--version", action="version", version=f"kerasish {kerasish.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *groups: Callable[[argparse.ArgumentParser], None]) -> Callable[..., Any]:
        sub = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        sub.add_argument("--traceback", action="store_true", help="on failure, show where in the code")
        for group in groups:
            group(sub)
        return sub.add_argument

    command("summary", "list a model's layers", _model)

    add = command("predict", "write a model's predictions as CSV", _data)
    add("-o", "--output", type=_ending(".csv", ".npy", ".npz"), metavar="FILE", help="a .csv, .npy or .npz to write")
    add("--keep", type=_names, default=[], metavar="A,B", help="columns to copy to the output, such as an id")

    command("evaluate", "write a model's loss and metrics as CSV", _targets)

    add = command("fit", "train a model and save the result", _targets)
    add("-o", "--output", type=_ending(".keras"), required=True, metavar="FILE", help="the .keras file to write")
    add("--epochs", type=_number(int, 0), default=10, metavar="N", help="default: %(default)s")
    add("--optimizer", metavar="NAME", help="by default the saved one, or else adam")
    add("--rate", type=_number(float, 0), help="the learning rate")
    add("--validation-split", type=_number(float, 0, 1), default=0.0, metavar="SHARE", help="rows to hold out")
    add("--seed", type=int, help="for the first weights, the shuffling and dropout")

    add = command("convert", "write a model as .keras or .onnx", _model)
    add("output", type=_ending(".keras", ".onnx"), metavar="OUT", help="the file to write")

    command("info", "show versions, the processor, threads and the kernel cache")
    command("cache", "empty the kernel cache")("action", choices=["clear"])
    return top
