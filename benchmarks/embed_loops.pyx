# cython: language_level=3, boundscheck=False, wraparound=False, initializedcheck=False
"""The functions that embed.py times: calls of ckmeans.capi, and a handwritten assignment loop."""

from cython cimport floating
from libc.stdint cimport int32_t

from ckmeans cimport capi


def assign(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels):
    return capi.assign(&X[0, 0], &C[0, 0], &labels[0], len(X), len(C), X.shape[1])


def lloyd(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels, int max_iter):
    return capi.lloyd(&X[0, 0], &C[0, 0], &labels[0], len(X), len(C), X.shape[1], max_iter, 0)


def fit(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels):
    cdef double inertia
    cdef Py_ssize_t n = len(X), k = len(C), d = X.shape[1]
    capi.fit(&X[0, 0], NULL, &C[0, 0], &labels[0], n, k, d, capi.STANDARD, 0, &inertia)
    return inertia


def update_centers(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels):
    return capi.update_centroids(&X[0, 0], &labels[0], &C[0, 0], len(X), len(C), X.shape[1])


def assign_by_reference(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels):
    cdef Py_ssize_t i
    for i in range(len(X)):
        labels[i] = <int32_t>capi.find_nearest_centroid(&X[i, 0], &C[0, 0], len(C), X.shape[1])


def assign_by_handwritten_loop(const floating[:, ::1] X, floating[:, ::1] C, int32_t[::1] labels):
    cdef Py_ssize_t i, j, column, nearest_index
    cdef double difference, squared_distance, min_distance
    for i in range(len(X)):
        nearest_index, min_distance = 0, 1e308
        for j in range(len(C)):
            squared_distance = 0
            for column in range(X.shape[1]):
                difference = <double>X[i, column] - <double>C[j, column]
                squared_distance += difference * difference
            if squared_distance < min_distance:
                nearest_index, min_distance = j, squared_distance
        labels[i] = <int32_t>nearest_index
