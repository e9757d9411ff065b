"""Find hot spots among generated reports in the Pacific. One of them lies across the date line.

For a file of your own: ckmeans fit reports.csv -k 3 --metric haversine
"""

import numpy as np

from ckmeans import KMeans

towns = np.array([[-17, 179], [21, -158], [-34, 151]])  # latitude, longitude
reports = np.repeat(towns, 500, axis=0) + np.random.default_rng(0).normal(0, 1.5, (1500, 2))
reports[:, 1] = (reports[:, 1] + 180) % 360 - 180

model = KMeans(3, metric="haversine", random_state=0).fit(reports)

summary = model.summary()
for size, (lat, lon), radius in zip(summary.sizes, summary.centers, summary.spreads, strict=True):
    location = f"{abs(lat):.0f} {'N' if lat > 0 else 'S'}, {abs(lon):.0f} {'E' if lon > 0 else 'W'}"
    print(f"{size:.0f} reports around {location}, typically {radius:.0f} km away")
