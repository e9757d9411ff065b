"""Reduce a sample photograph of scikit-learn to 64 colors. Needs the cli extra.

For a file of your own: ckmeans quantize photo.jpg small.png --colors 64
"""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from ckmeans import quantize

pixels = load_sample_image("china.jpg")
palette, indices = quantize(pixels, 64, random_state=0)

image = Image.fromarray(indices)
image.putpalette(palette.tobytes())
image.save("china_64.png")

error = np.sqrt(np.mean((palette[indices] - pixels.astype(float)) ** 2))
print(f"{indices.size:,} pixels in 64 colors, with a root-mean-square error of {error:.1f} of 255")
print("Wrote china_64.png")
