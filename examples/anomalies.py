"""Flag the readings of a simulated machine that match none of its three operating modes.

For a file of your own: ckmeans fit readings.csv -k 3 --trim 0.01 -o flagged.csv
"""

import numpy as np

from ckmeans import KMeans

rng = np.random.default_rng(0)
modes = np.array([[20, 5, 10], [45, 30, 25], [70, 60, 20]])  # temperature, load, vibration
readings = modes[rng.integers(3, size=2000)] + rng.normal(0, 2, (2000, 3))
faults = rng.choice(2000, 10, replace=False)
readings[faults, 2] += rng.uniform(20, 200, 10)

# Trimmed rows do not affect the centers, so a fault cannot attract a center and mask itself.
model = KMeans(3, trim=0.01, random_state=0).fit(readings)
flagged = np.flatnonzero(model.labels_ == -1)
detected_count = np.isin(faults, flagged).sum()
print(f"{detected_count} of the 10 faults are among the {len(flagged)} readings flagged")

new_readings = [[46, 29, 26], [70, 5, 20]]
for reading, label, score in zip(
    new_readings, model.predict(new_readings), model.outlier_score(new_readings), strict=True
):
    print(f"{reading}: {'an outlier' if label == -1 else f'mode {label}'}, score {score:.1f}")
