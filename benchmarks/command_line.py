"""Time the `ckmeans` command against equivalent scripts, including process start-up.

python benchmarks/command_line.py [large] [multiline] [small] [growth] [photograph]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import polars as pl
from PIL import Image
from sklearn.datasets import load_sample_image
from timing import time_interleaved

from ckmeans import quantize

# Time budgets for the repetitions of one measurement.
PROCESS_BUDGET_SECONDS = 1.5
CALL_BUDGET_SECONDS = 0.5

PANDAS_SCRIPT = """
import sys
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

frame = pd.read_csv(sys.argv[1])
X = StandardScaler().fit_transform(frame.select_dtypes("number"))
frame["cluster"] = KMeans(8, random_state=0).fit_predict(X)
frame.to_csv(sys.argv[2], index=False)
"""
TABLE_SCRIPT = """
import sys
import numpy as np
import polars as pl

rng, row_count, column_count = np.random.default_rng(0), *map(int, sys.argv[2:])
centers = 3 * rng.normal(size=(8, column_count))
X = centers[rng.integers(8, size=row_count)] + rng.normal(size=(row_count, column_count))
pl.DataFrame(X).write_csv(sys.argv[1], float_precision=4)
"""
PILLOW_SCRIPT = """
import sys
from PIL import Image

Image.open(sys.argv[1]).quantize(256).save(sys.argv[2])
"""


def create_python_call(*arguments: object) -> Callable[[], object]:
    """Return a function that runs Python with `arguments` in a new process."""
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def benchmark_table(directory: Path, row_count: int, has_line_breaks: bool = False) -> None:
    input_path, output_path = directory / "table.csv", directory / "labeled.csv"
    frame = pl.DataFrame(datasets.make_scaled_table(row_count))
    if has_line_breaks:
        frame = frame.with_columns(
            address=pl.format("{} Main Street,\nSpringfield", pl.row_index())
        )
    frame.write_csv(input_path)
    processes = {
        "ckmeans": create_python_call(
            "-m", "ckmeans", "fit", input_path, "-k", 8, "-o", output_path
        ),
        "pandas": create_python_call("-c", PANDAS_SCRIPT, input_path, output_path),
    }
    seconds = time_interleaved(processes, PROCESS_BUDGET_SECONDS)
    print(
        f"{row_count:,} x 10 CSV{' with quoted line breaks' * has_line_breaks}: "
        f"ckmeans {seconds['ckmeans']:.2f} s, "
        f"pandas and scikit-learn {seconds['pandas']:.2f} s "
        f"({seconds['pandas'] / seconds['ckmeans']:.1f}x)"
    )


def benchmark_growth(directory: Path) -> None:
    """Report the time and peak memory of one run, for ten times the rows and the columns."""
    input_path, output_path = directory / "table.csv", directory / "labeled.csv"
    command = [sys.executable, "-m", "ckmeans", "fit", input_path, "-k", "8", "-o", output_path]
    for shape in (100_000, 10), (1_000_000, 10), (100, 2000), (100, 20_000):
        # A child's peak memory starts at that of its parent, so another process writes the table.
        create_python_call("-c", TABLE_SCRIPT, input_path, *shape)()
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        seconds = time.perf_counter() - start
        print(f"{shape[0]:,} x {shape[1]:,} CSV: {seconds:.2f} s, {usage.ru_maxrss / 1024:,.0f} MB")


def benchmark_photograph(directory: Path) -> None:
    """Quantize scikit-learn's sample image, enlarged to 12 megapixels with added sensor noise."""
    enlarged = Image.fromarray(load_sample_image("china.jpg")).resize((4000, 3000))
    noise = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 3), np.int16)
    input_path, output_path = directory / "photograph.jpg", directory / "indexed.png"
    Image.fromarray((enlarged + noise).clip(0, 255).astype(np.uint8)).save(input_path, quality=92)
    image = Image.open(input_path)
    pixels = np.asarray(image)
    calls = {
        "ckmeans": lambda: quantize(pixels, 256, random_state=0),
        "Pillow": lambda: image.quantize(256),
    }
    processes = {
        "ckmeans": create_python_call(
            "-m", "ckmeans", "quantize", input_path, output_path, "--colors", 256
        ),
        "Pillow": create_python_call("-c", PILLOW_SCRIPT, input_path, output_path),
    }
    call_seconds = time_interleaved(calls, CALL_BUDGET_SECONDS)
    process_seconds = time_interleaved(processes, PROCESS_BUDGET_SECONDS)
    for name, run_process in processes.items():
        run_process()
        difference = np.subtract(pixels, Image.open(output_path).convert("RGB"), dtype=np.float32)
        print(
            f"12 megapixels to 256 colors: {name} {call_seconds[name]:.3f} s, "
            f"{process_seconds[name]:.2f} s from file to file, "
            f"mean squared error {np.square(difference).mean(dtype=float):.1f}, "
            f"{output_path.stat().st_size / 1e6:.1f} MB"
        )


BENCHMARKS = {
    "large": partial(benchmark_table, row_count=1_000_000),
    "multiline": partial(benchmark_table, row_count=1_000_000, has_line_breaks=True),
    "growth": benchmark_growth,
    "small": partial(benchmark_table, row_count=300),
    "photograph": benchmark_photograph,
}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
