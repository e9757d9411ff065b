"""Segment a generated customer table that has categories and missing cells. Needs pandas."""

import numpy as np
import pandas as pd

from ckmeans import KMeans, KPrototypes

rng = np.random.default_rng(0)
segments = rng.integers(3, size=900)
customers = pd.DataFrame(
    {
        "age": rng.normal(np.array([24, 41, 63])[segments], 5),
        "spend": rng.normal(np.array([150, 900, 400])[segments], 90),
        "plan": np.array(["free", "family", "basic"])[segments],
        "channel": np.where(rng.random(900) < np.array([0.9, 0.6, 0.1])[segments], "app", "store"),
    }
)
customers = customers.mask(rng.random(customers.shape) < 0.1)

numbers = customers[["age", "spend"]]
standardized = (numbers - numbers.mean()) / numbers.std()
model = KPrototypes(3, random_state=0).fit(customers.assign(**standardized))

centers = pd.DataFrame(model.cluster_centers_, columns=customers.columns).infer_objects()
centers[numbers.columns] = centers[numbers.columns] * numbers.std() + numbers.mean()
for size, center in zip(model.summary().sizes, centers.itertuples(), strict=True):
    print(
        f"{size:.0f} customers on the {center.plan} plan, mostly by {center.channel}: "
        f"about {center.age:.0f} years old, spending {center.spend:.0f}"
    )

labels = KMeans(3, metric="nan_euclidean", random_state=0).fit_predict(standardized)
print(f"by the numbers alone, {np.sum(labels < 0)} customers have no value and no segment")
