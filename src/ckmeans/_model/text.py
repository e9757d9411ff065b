"""Convert a column of free text to a sparse matrix of TF-IDF weights."""

import html
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from ckmeans._model.stop_words import ENGLISH_STOP_WORDS
from ckmeans._types import Floats

# A saved vocabulary depends on its tokenizer, so a change to the terms needs a new version.
TOKENIZER_VERSION = 2

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_UNSPACED = _CJK + "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # also Thai, Lao, Burmese and Khmer
_VERSION_1_TERM = rf"[{_CJK}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_CJK}]]{{2,}}"
_WORD = rf"[\u3400-\u9fff]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]{{2,}}"
_UNSPACED_LETTER = rf"[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*"
# Tags, entities that were escaped twice or lost their ampersand, and English contractions.
_NON_TERM = (
    r"</?(a|b|i|u|p|br|hr|div|span|font|img|strong|em|li|[ou]l|t[dr]|h[1-6])(\s[^<>]*|/)?>"
    r"|(?-u:\b)(amp|apos|gt|lt|nbsp|quot);|[a-z]+n't|'(s|d|m|ll|re|ve)(?-u:\b)"
)

_MAX_TERM_COUNT = 100_000  # bounds the size of the centers, which are dense
# Rare terms are noise in a large corpus, but a small corpus has few other terms. Each entry is a
# document count and, from there on, the fewest documents and the largest fraction with a term.
_DOCUMENT_FREQUENCY_LIMITS = ((2000, 5, 0.9), (200, 2, 0.9), (0, 1, 1.0))


@dataclass(frozen=True, eq=False)
class TextVectorizer:
    """A vocabulary, with the smoothed inverse document frequency of each term."""

    terms: list[str]
    idf: Floats
    tokenizer_version: int = TOKENIZER_VERSION

    @classmethod
    def fit_transform(cls, texts: pl.Series) -> tuple[Self, Any]:
        """Return a vectorizer fitted to `texts`, and the result of `transform` for them."""
        counts = _count_terms(texts, TOKENIZER_VERSION)
        document_count = counts["row"].n_unique()  # blank cells are no documents
        min_count, max_fraction = next(
            limits for size, *limits in _DOCUMENT_FREQUENCY_LIMITS if document_count >= size
        )
        term = pl.col("term")
        vocabulary = (
            counts.group_by(term)
            .agg(pl.col("count").sum(), frequency=pl.len())
            .filter(pl.col("frequency").is_between(min_count, max_fraction * document_count))
            .filter(term.str.contains(r"\p{L}") & ~term.is_in(ENGLISH_STOP_WORDS))
            .sort("count", "term", descending=[True, False])
            .head(_MAX_TERM_COUNT)
            .sort(term)
        )
        idf = 1 + np.log((1 + document_count) / (1 + vocabulary["frequency"].to_numpy()))
        vectorizer = cls(vocabulary["term"].to_list(), idf)
        return vectorizer, vectorizer._compute_weights(counts, len(texts))

    def transform(self, texts: Any) -> Any:
        """Return CSR rows of unit length; a text without a term of the vocabulary gives zeros."""
        counts = _count_terms(pl.Series(texts, dtype=pl.String), self.tokenizer_version)
        return self._compute_weights(counts, len(texts))

    def _compute_weights(self, counts: pl.DataFrame, row_count: int) -> Any:
        vocabulary = pl.Series("term", self.terms, pl.String).to_frame().with_row_index("column")
        entries = counts.join(vocabulary, "term").sort("row", "column")
        rows, columns = (entries[name].to_numpy().astype(np.int32) for name in ("row", "column"))
        weights = (1 + np.log(entries["count"].to_numpy())) * self.idf[columns]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        return csr_array((weights, (rows, columns)), shape=(row_count, len(self.terms)))


def _count_terms(texts: pl.Series, tokenizer_version: int) -> pl.DataFrame:
    """Return the `count` of each `term` in each `row`."""
    term_lists = _tokenize(texts.alias("term").fill_null(""), tokenizer_version)
    terms = pl.concat(lists.to_frame().with_row_index("row") for lists in term_lists)
    terms = terms.explode("term", empty_as_null=False)
    return terms.group_by("row", "term").len("count")


def _tokenize(texts: pl.Series, tokenizer_version: int) -> list[pl.Series]:
    """Return one or more series, each with a list of terms for each text."""
    if tokenizer_version == 1:
        return [texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(_VERSION_1_TERM)]
    if len(rows := texts.str.contains("&[#a-zA-Z]").arg_true()):
        texts = texts.clone().scatter(rows, list(map(html.unescape, texts.gather(rows))))
    texts = texts.str.normalize("NFKC").str.to_lowercase()
    texts = texts.str.replace_all("\u2019| ?&?#39;", "'").str.replace_all(_NON_TERM, " ")
    term_lists = [texts.str.extract_all(_WORD)]
    if texts.str.contains(f"[{_UNSPACED}]").any():
        # Without spaces, the terms are overlapping pairs of letters. Matches do not overlap, so
        # the second pass drops the first letter of each run.
        shifted = texts.str.replace_all(f"{_UNSPACED_LETTER}((?:{_UNSPACED_LETTER})*)", " $1")
        term_lists += [part.str.extract_all(_UNSPACED_LETTER * 2) for part in (texts, shifted)]
    return term_lists
