"""Aliases for the arrays that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Labels = NDArray[np.int32]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type FloatType = np.dtype[np.floating[Any]]
