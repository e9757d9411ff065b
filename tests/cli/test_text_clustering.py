"""`ckmeans fit --text`."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import cli_fixture, read_csv_rows, write_file  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer

import ckmeans
from ckmeans._model.text import TextVectorizer

STORIES = """story
"The striker scored a goal, and the match was won"
A late goal decided the match
The keeper saved the match from a goal
Bank shares rose on profit
Profit fell at the bank

NA
"""


def test_text_is_clustered_by_topic_and_predicted_identically(cli):
    report = cli.run_fit(
        write_file(STORIES), "-k", 2, "--text", "story", "--model", "m", "-o", "out.csv"
    )
    assert [set(terms[:2]) for terms in report["top_terms"]] == [
        {"goal", "match"},
        {"bank", "profit"},
    ]
    assert (report["sizes"], report["n_skipped"]) == ([3, 2], 1)
    assert [row[:1] for row in read_csv_rows("out.csv")] == read_csv_rows("in.csv")
    assert cli.run("predict", "m", "in.csv") == Path("out.csv").read_text()
    assert ckmeans.load("m").predict(pd.read_csv("in.csv")).tolist() == [0, 0, 0, 1, 1, -1]
    assert "bank" in cli.run("fit", "in.csv", "-k", 2, "--text", "story", "--plot", "topics.png")


def test_free_text_is_not_split_at_commas(cli):
    write_file("a cat, a kitten\nthe cat\nmarkets fell, badly\nmarkets, shares, bonds\n")
    assert "kitten" in cli.run_fit("in.csv", "-k", 2, "--text", 1, "--header", 0)["terms"]


@pytest.mark.parametrize(
    ("text", "expected_terms"),
    [
        ("The system is on fire; interest on my bill", "bill fire interest system"),
        ("I've won, but Don didn\u2019t and won't", "don won"),
        ("caf&eacute; &quot;oil&quot;<br />&amp;lt;gas&amp;gt; isn #39;t", "café gas oil"),
        ("ข้าวแกง", "กง ข้า าว วแ แก"),
        ("北京大学 2024", "京 京大 北 北京 大 大学 学"),
    ],
)
def test_terms(text, expected_terms):
    assert TextVectorizer.fit_transform(pl.Series([text]))[0].terms == sorted(
        expected_terms.split()
    )


def test_weights_equal_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{number}" for number in rng.geometric(0.05, 20)) for _ in range(300)]
    expected = TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.9).fit_transform(texts)
    np.testing.assert_allclose(
        TextVectorizer.fit_transform(pl.Series(texts))[1].toarray(), expected.toarray()
    )


def test_first_tokenizer_is_kept_for_saved_models():
    vectorizer = TextVectorizer(["didn", "quot", "の"], np.ones(3), tokenizer_version=1)
    assert vectorizer.transform(["didn't &quot;のの"]).nnz == 3
