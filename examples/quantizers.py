"""Train an IVF quantizer and a product quantizer, and search with them in faiss.

It needs faiss: pip install faiss-cpu
"""

import faiss
import numpy as np

from ckmeans import KMeans, fit_batch

DIMENSION, LIST_COUNT, SUBSPACE_COUNT, BITS = 64, 256, 16, 8

rng = np.random.default_rng(0)
vectors = (rng.normal(size=(20_100, 12)) @ rng.normal(size=(12, DIMENSION))).astype(np.float32)
queries, vectors = vectors[:100], vectors[100:]

coarse = KMeans(LIST_COUNT, effort="quick", random_state=0).fit(vectors)
# The product quantizer encodes what the coarse centers leave. Each subspace is one problem.
residuals = vectors - coarse.cluster_centers_[coarse.labels_]
subspaces = residuals.reshape(len(vectors), SUBSPACE_COUNT, -1).transpose(1, 0, 2)
codebooks = fit_batch(subspaces, 2**BITS, effort="quick", random_state=0).cluster_centers

quantizer = faiss.IndexFlatL2(DIMENSION)
quantizer.add(coarse.cluster_centers_)
index = faiss.IndexIVFPQ(quantizer, DIMENSION, LIST_COUNT, SUBSPACE_COUNT, BITS)
faiss.copy_array_to_vector(codebooks.ravel(), index.pq.centroids)
index.is_trained = True
index.precompute_table()
index.add(vectors)

index.nprobe = 16
_, results = index.search(queries, 10)
nearest = KMeans.from_centers(vectors).predict(queries)
hit_count = (results == nearest[:, None]).any(axis=1).sum()
print(f"{hit_count} of the 100 queries find their nearest vector among 10 results")
