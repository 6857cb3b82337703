"""Two runs belong to one series if their embedders give the same vectors."""

import lib
from lib import Memory
from tests.support.teams import CASES, grade, history, reader


def test_an_embedder_is_identified_by_its_vectors_and_its_repr_is_never_saved(tmp_path):
    class Embedder:
        def __init__(self, letters, noise=0):
            self.letters, self.noise = letters, noise

        def __call__(self, texts):
            return [[text.count(letter) + 1 + self.noise for letter in self.letters] for text in texts]

        def __repr__(self):
            return "Embedder(password='open sesame')"

    for embed in (Embedder("acl"), Embedder("acl"), Embedder("acl", noise=1e-4), Embedder("fpr")):
        job = {"grade": grade, "history": history(), "seeds": 8, "out": tmp_path, "version": 1}
        report = lib.flip_test(reader, CASES, memory=Memory(embed=embed), **job)
    assert lib.load(tmp_path).series.nunique() == 2 and report.table.series.nunique() == 1
    assert "sesame" not in str(report) + "".join(path.read_text() for path in tmp_path.glob("calls/*"))
