"""Find segments among the generated customers in customers.csv, and assign a new customer to one.

The same from the command line: ckmeans fit examples/customers.csv -k auto
"""

from pathlib import Path

import numpy as np

from ckmeans import select_k

COLUMNS = ["age", "spend", "visits", "days_since_visit"]

table = np.genfromtxt(Path(__file__).with_name("customers.csv"), delimiter=",", names=True)
X = np.column_stack([table[name] for name in COLUMNS])
X = X[~np.isnan(X).any(axis=1)]

# Without scaling, the column with the largest numbers would dominate the distances.
mean, std = X.mean(axis=0), X.std(axis=0)
result = select_k((X - mean) / std, random_state=0)
model = result.model

print(f"{len(X)} customers fall into {result.k} segments")
for segment, center in enumerate(model.cluster_centers_ * std + mean):
    profile = ", ".join(f"{name} {value:.0f}" for name, value in zip(COLUMNS, center, strict=True))
    print(f"segment {segment}: {np.sum(model.labels_ == segment)} customers, {profile}")

new_customer = np.array([[45, 3100, 17, 10]])
print(
    "A new high-spending customer belongs to segment", model.predict((new_customer - mean) / std)[0]
)
