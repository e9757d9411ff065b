"""The cost of k-prototypes (Huang 1997), on the rows of a `TableEncoder`."""

from typing import Any

import numpy as np

from ckmeans._data.categories import TableEncoder
from ckmeans._data.dense import FLOAT64
from ckmeans._data.masked_rows import MaskedCost
from ckmeans._metrics.masked import MaskedMetric
from ckmeans._types import Floats


class Prototypes(MaskedMetric):
    name = "prototypes"
    required_dtype = FLOAT64
    has_mean_centers = False

    def __init__(self, encoder: TableEncoder, gamma: float) -> None:
        self.encoder = encoder
        self.cost = MaskedCost(tuple(map(len, encoder.categories.values())), gamma)

    def import_centers(self, centers: Any, parameter_name: str) -> Any:
        return self.encoder.encode_centers(centers, parameter_name)

    def export_centers(self, centers: Floats) -> Any:
        return self.encoder.decode_centers(centers)

    def to_fields(self) -> dict[str, Any]:
        """Return plain values for a pickle or a saved model, whose keys must not change."""
        encoder = self.encoder
        columns = [encoder.categories.get(j) for j in range(encoder.n_features)]
        return {"gamma": self.cost.gamma, "categories": columns}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Prototypes:
        columns = fields["categories"]
        categories = {j: values for j, values in enumerate(columns) if values is not None}
        return cls(TableEncoder(len(columns), categories), float(fields["gamma"]))


def estimate_gamma(numbers: Floats, sample_weight: Floats | None) -> float:
    """Return half the square of the columns' mean standard deviation, or 1 if that is 0.

    For standardized columns that is Huang's choice. Unlike his, it follows a change of units.
    """
    deviations = []
    for column in numbers.T:
        has_value = (
            column == column if sample_weight is None else (column == column) & (sample_weight > 0)
        )
        values, weights = (
            column[has_value],
            None if sample_weight is None else sample_weight[has_value],
        )
        if len(values):
            with np.errstate(over="ignore", invalid="ignore"):  # the fit reports such values
                values = values - values[0]
                squares = np.square(values - np.average(values, weights=weights))
                deviations.append(np.sqrt(np.average(squares, weights=weights)))
    gamma = float(np.mean(deviations or 0) ** 2 / 2)
    return gamma if 0 < gamma < np.inf else 1.0
