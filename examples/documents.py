"""Find the topics of generated texts, by TF-IDF and cosine distance. Needs scikit-learn.

For a file of your own: ckmeans fit news.csv -k 4 --text story
"""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from ckmeans import KMeans

TOPICS = [
    "goal match league coach striker season keeper penalty",
    "shares profit market bank inflation investors merger bonds",
    "orbit rocket telescope planet launch comet crater satellite",
    "oven butter flour recipe garlic simmer dough pepper",
]
COMMON_WORDS = "today people said new week first year time report"

rng = np.random.default_rng(0)
true_topics = rng.integers(len(TOPICS), size=400)
texts = [
    " ".join(rng.choice(f"{TOPICS[topic]} {COMMON_WORDS}".split(), 20)) for topic in true_topics
]

vectorizer = TfidfVectorizer(sublinear_tf=True)
model = KMeans(4, metric="cosine", random_state=0).fit(vectorizer.fit_transform(texts))

terms = vectorizer.get_feature_names_out()
for cluster, center in enumerate(model.cluster_centers_):
    print(
        f"topic {cluster}: {np.sum(model.labels_ == cluster)} texts,",
        *terms[np.argsort(-center)[:5]],
    )
pure_count = sum(len(set(true_topics[model.labels_ == cluster])) == 1 for cluster in range(4))
print(f"{pure_count} of the 4 topics have a cluster to themselves")
