"""The tests of a store's file share this history and these two embedding functions."""

import numpy as np
from scipy.sparse import csr_array

from lib import Attempt

PAST = [Attempt("card charged twice", "billing", 1), Attempt("parcel is late", "shipping", 0)]


def letters(texts):
    return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


def sparse_letters(texts):
    return csr_array(np.array(letters(texts)))
