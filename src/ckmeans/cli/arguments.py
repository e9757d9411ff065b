"""The argument parser: subcommands, options and help text."""

import argparse
import csv
import math
from collections.abc import Callable
from typing import Any, NoReturn

from ckmeans import __version__
from ckmeans.cli.errors import UsageError

_EXAMPLES = {
    "fit": """\
  ckmeans fit customers.csv -k 4 -o labeled.csv
  ckmeans fit sales.xlsx -k auto --columns spend,visits --scale log --plot clusters.png
  ckmeans fit shops.csv -k 2-8 --categorical region --exclude opened --weights sales
  ckmeans fit news.csv -k 5 --text story --model topics.model
  ckmeans fit readings.parquet -k 8 --trim 0.01 -o flagged.parquet
  ckmeans fit quakes.csv -k 20 --metric haversine --json
  echo 1 2 3 10 11 12 | ckmeans fit - -k 2 --members
""",
    "predict": "  ckmeans predict topics.model today.csv -o labeled.csv\n",
    "quantize": "  ckmeans quantize photo.jpg small.png --colors 64\n",
}
_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class _ArgumentParser(argparse.ArgumentParser):
    """Raises UsageError, so that an invalid option prints one line without the usage text."""

    def __init__(self, **parser_options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **parser_options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See {self.prog} --help.")


def _create_number_parser(
    number_type: type, description: str, start: float, stop: float = math.inf
) -> Callable[[str], Any]:
    """Return an argparse type that accepts `start <= value < stop`."""

    def parse_number(text: str) -> Any:
        try:
            value = number_type(text)
            if start <= value < stop:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {description}, not '{text}'")

    return parse_number


def _parse_cluster_count(text: str) -> int | range | None:
    """Return None for "auto"."""
    if text == "auto":
        return None
    low, _, high = text.partition("-")
    if low.isdecimal() and high.isdecimal() and 1 <= int(low) <= int(high):
        return int(low) if int(low) == int(high) else range(int(low), int(high) + 1)
    description = "a positive integer, auto, or a range such as 2-10"
    return int(_create_number_parser(int, description, 1)(text))


def _parse_column_names(text: str) -> list[str]:
    """Parse `text` as one CSV record, so that a quoted name may contain commas."""
    record = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    names = [name.strip() for name in record]
    if not (names and all(names)):
        raise argparse.ArgumentTypeError(f"must be comma-separated column names, not '{text}'")
    return names


def _parse_path(text: str) -> str:
    if text in ("", "-"):
        raise argparse.ArgumentTypeError(f"must be a file path, not '{text}'")
    return text


def _parse_path_or_stdout(text: str) -> str:
    return text if text == "-" else _parse_path(text)


def _parse_delimiter(text: str) -> str:
    delimiter = _DELIMITER_ALIASES.get(text, text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"must be one character, tab or space, not '{text}'")
    return delimiter


def _add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV (also gzip), Excel, Parquet or .npy; - for standard input",
    )
    group = parser.add_argument_group("input format (detected by default)")
    group.add_argument(
        "--header",
        type=_create_number_parser(int, "a line number or 0", 0, 2**31),
        metavar="LINE",
        help="the line number of the header; 0 for no header",
    )
    group.add_argument(
        "--delimiter", type=_parse_delimiter, metavar="CHAR", help="one character, tab or space"
    )
    group.add_argument("--decimal", choices=("point", "comma"), help="the decimal separator")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")


def _add_missing_argument(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--missing",
        choices=("keep", "skip"),
        help=f"cluster a row with missing values on the others, or skip it (default: {default})",
    )


def _add_search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        choices=("auto", "plain", "quick", "standard", "thorough"),
        default="auto",
        help="the amount of search for a lower inertia (default: auto)",
    )
    parser.add_argument(
        "--seed",
        type=_create_number_parser(int, "an integer from 0 to 4294967295", 0, 2**32),
        default=0,
        help="the random seed (default: 0)",
    )


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k",
        type=_parse_cluster_count,
        required=True,
        metavar="N|auto|LOW-HIGH",
        help="the number of clusters, or the range to choose it from",
    )
    feature_group = parser.add_mutually_exclusive_group()
    feature_group.add_argument(
        "--columns",
        type=_parse_column_names,
        metavar="A,B",
        help="names or positions (default: all numeric columns except identifiers)",
    )
    feature_group.add_argument(
        "--text", metavar="COLUMN", help="cluster this text column by TF-IDF weights"
    )
    for option, help_text in (
        ("--exclude", "columns that are not features"),
        ("--categorical", "features whose values are unordered categories (k-prototypes)"),
    ):
        parser.add_argument(
            option, type=_parse_column_names, default=[], metavar="A,B", help=help_text
        )
    parser.add_argument("--weights", metavar="COLUMN", help="the column of row weights")
    _add_missing_argument(parser, "keep")
    for option, bound in ("--size-min", "fewest"), ("--size-max", "most"):
        parser.add_argument(
            option,
            type=_create_number_parser(int, "a positive integer", 1),
            metavar="N",
            help=f"the {bound} rows in a cluster, or their total weight",
        )
    parser.add_argument(
        "--scale",
        choices=("standard", "log", "none"),
        help="default: standard, but none for cosine, haversine, text and a vector column",
    )
    parser.add_argument(
        "--metric",
        choices=("euclidean", "manhattan", "cosine", "haversine"),
        help="default: euclidean; haversine finds latitude and longitude by name",
    )
    parser.add_argument(
        "--trim",
        type=_create_number_parser(float, "a fraction of at least 0 and below 1", 0, 1),
        default=0.0,
        metavar="F",
        help="exclude this fraction of the rows, those farthest from their centers",
    )
    parser.add_argument(
        "--outlier-std",
        type=_create_number_parser(float, "a number of at least 1", 1),
        metavar="S",
        help="exclude rows more than S standard deviations from their center",
    )
    _add_search_arguments(parser)
    _add_input_arguments(parser)
    output_group = parser.add_argument_group("output")
    output_group.add_argument(
        "-o",
        "--output",
        type=_parse_path_or_stdout,
        metavar="OUTPUT",
        help="write the table with a cluster column",
    )
    output_group.add_argument(
        "--model", type=_parse_path, metavar="MODEL", help="save the model, for predict"
    )
    output_group.add_argument(
        "--plot", type=_parse_path, metavar="PNG", help="plot the clusters, as PNG, SVG or PDF"
    )
    output_group.add_argument("--members", action="store_true", help="list each cluster's rows")
    output_group.add_argument(
        "--json", action="store_true", help="print the report as one JSON object"
    )


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file from fit --model or KMeans.save")
    _add_input_arguments(parser)
    _add_missing_argument(parser, "as in the fit")
    parser.add_argument(
        "-o",
        "--output",
        type=_parse_path_or_stdout,
        default="-",
        metavar="OUTPUT",
        help="default: standard output",
    )
    parser.add_argument(
        "--columns",
        type=_parse_column_names,
        metavar="A,B",
        help="the columns for the model's features, in its order (default: the same names)",
    )


def _add_quantize_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "image", metavar="IMAGE", help="JPEG, PNG, WebP, TIFF or another format that Pillow reads"
    )
    parser.add_argument("output", metavar="OUT", help="the indexed PNG to write")
    parser.add_argument(
        "--colors",
        type=_create_number_parser(int, "an integer from 1 to 256", 1, 257),
        default=256,
        metavar="N",
        help="the maximum palette size (default: 256)",
    )
    _add_search_arguments(parser)


def create_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="ckmeans",
        description="Cluster the rows of a table, or the colors of an image, by k-means.",
        epilog="examples:\n" + "".join(_EXAMPLES.values()),
    )
    parser.add_argument("--version", action="version", version=f"ckmeans {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_arguments, summary in (
        ("fit", _add_fit_arguments, "cluster a table's rows, and report on the clusters"),
        ("predict", _add_predict_arguments, "label a table's rows with a saved model"),
        ("quantize", _add_quantize_arguments, "reduce an image to a palette"),
    ):
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            epilog="examples:\n" + _EXAMPLES[name],
        )
        add_arguments(subparser)
        subparser.add_argument(
            "--threads",
            type=_create_number_parser(int, "an integer from 1 to 1024", 1, 1025),
            metavar="N",
            help="the maximum number of threads (default: all cores)",
        )
    return parser
