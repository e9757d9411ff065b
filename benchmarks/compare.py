"""Time ckmeans against scikit-learn, faiss and intelex: python benchmarks/compare.py"""

import datasets
import libraries
import numpy as np
from timing import time_call

INPUTS = [  # name, function that returns the rows, k
    ("colors", datasets.load_colors, 64),
    ("table", datasets.make_table, 20),
    ("digits", datasets.load_digit_images, 10),
    ("patches", datasets.load_patches, 256),
    ("embeddings", datasets.make_embeddings, 256),
    ("texts", datasets.make_texts, 50),
]


def main() -> None:
    print("The time of ckmeans, and its speedup over each other library")
    for input_name, make_rows, k in INPUTS:
        X = make_rows()
        print(f"{input_name}: {X.shape[0]:,} x {X.shape[1]:,} {X.dtype}, k = {k}")
        init = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]
        init = init if isinstance(init, np.ndarray) else init.toarray()
        for operation, calls in [
            ("20 iterations", libraries.create_lloyd_calls(X, init, 20)),
            ("predict", libraries.create_predict_calls(X, init)),
            ("default fit", libraries.create_fit_calls(X, k)),
        ]:
            results = {name: time_call(call, 0.4) for name, call in calls.items()}
            seconds, output = results.pop("ckmeans")
            line = f"  {operation:14}{seconds * 1000:9.2f} ms"
            for name, (other_seconds, other_output) in results.items():
                line += f"  {other_seconds / seconds:5.1f}x {name}"
                if operation == "default fit":
                    other_inertia = datasets.compute_inertia(X, other_output)
                    excess = other_inertia / datasets.compute_inertia(X, output) - 1
                    line += f" (its inertia {excess:+.1%})"
            print(line, flush=True)


if __name__ == "__main__":
    main()
