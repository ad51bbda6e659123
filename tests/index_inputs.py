"""Small collections of sequences, rich in repeats, for the tests of the indexes."""

import polars as pl
from hypothesis import strategies as st


def texts_of(*alphabets):
    def collection(letters):
        unit = st.tuples(st.text(letters, max_size=6), st.integers(1, 4))
        text = st.lists(unit, max_size=4).map(lambda units: "".join(u * n for u, n in units))
        return st.lists(text, max_size=4)

    return st.sampled_from(alphabets).flatmap(collection)


dna_texts = texts_of("A", "AT", "ACGT", "ACGTacgtNnUR")
any_texts = texts_of("A", "AT", "ACGTacgtN", "ban _!", "MKLVEW*")


def labelled(texts):
    """Two samples, which use the same names."""
    return [(f"s{row % 2}", f"n{row // 2}", text) for row, text in enumerate(texts)]


def table(texts):
    schema = dict.fromkeys(["sample", "name", "sequence"], pl.String)
    return pl.DataFrame(labelled(texts), schema, orient="row")
