"""Some values of a lazy array can be read without holding all of it."""

import numpy as np
import pytest

from simshard.model.lazy_array import LazyArray, take, take_in_order

VALUES = np.arange(60).reshape(5, 4, 3)


class InChunks(LazyArray):
    def __init__(self, fortran):
        super().__init__(VALUES.shape, VALUES.dtype, pytest.fail)
        self.fortran, self.passes = fortran, 0

    def chunks(self):
        yield from np.split(VALUES.ravel("F" if self.fortran else "C"), [7, 7, 8, 31])
        self.passes += 1


@pytest.mark.parametrize("fortran", [False, True])
def test_values_are_taken_in_one_pass_that_goes_to_the_end(fortran):
    array, indices = InChunks(fortran), np.ix_([2, 0, 2], [1, 0], [1])
    assert take(array, indices).tolist() == VALUES[indices].tolist()
    assert array.passes == 1


def test_batches_of_positions_may_end_anywhere_in_a_chunk():
    batches = [[0, 6], [], [7, 8, 9], [10], [30, 31, 59]]
    found = take_in_order(InChunks(False), (np.array(batch, int) for batch in batches))
    assert [values.tolist() for values in found] == batches


def test_an_array_without_chunks_of_its_own_is_loaded():
    assert take(LazyArray(VALUES.shape, VALUES.dtype, lambda: VALUES), ([4], [0], [2])) == [50]
