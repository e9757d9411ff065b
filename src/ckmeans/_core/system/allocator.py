"""Keep glibc's allocator from returning a small fit's memory to the system between its stages."""

import numpy as np

_BLOCK_BYTES = 8 << 20


def raise_trim_threshold() -> None:
    """Allocate and free one large block.

    glibc returns free memory to the system beyond twice the largest block that it has seen freed
    (see mallopt(3)). Without this block, every stage of a small fit would fault its pages in again.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
