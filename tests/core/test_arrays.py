import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skindeep.core.arrays import reorder_in_place


@given(st.integers(0, 12).flatmap(lambda count: st.permutations(range(count))))
def test_reordering_in_place_is_indexing(order):
    rows, order = np.arange(28).reshape(14, 2), np.array(order, int)
    expected = rows[order]
    np.testing.assert_array_equal(reorder_in_place(rows, order), expected)
    np.testing.assert_array_equal(rows[: len(order)], expected)
