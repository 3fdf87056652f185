"""MATLAB files before version 7.3: what they hold beside arrays, and what they only claim."""

import struct

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from meshes import read_noting

import simshard
from simshard.model.errors import SampleError

U = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}])
def test_a_sparse_matrix_is_left_out_and_the_rest_is_read(tmp_path, options):
    sparse = scipy.sparse.csc_array(np.eye(3, dtype=float if "format" in options else bool))
    scipy.io.savemat(tmp_path / "a.mat", {"K": sparse, "u": U, "z": 1j * U, "s": "ab"}, **options)
    sample, notes = read_noting(tmp_path / "a.mat")
    assert (sample["u"].tolist(), sample["z"].imag.tolist()) == (U.tolist(), U.tolist())
    assert sample["s"].tobytes() == b"ab"
    assert "neither numbers nor text: K" in notes


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}])
def test_a_cut_file_is_refused(tmp_path, options):
    scipy.io.savemat(path := tmp_path / "a.mat", {"u": U, "v": U}, **options)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SampleError, match=r"a\.mat is cut short"):
        simshard.read_run(path)


@pytest.mark.parametrize(
    ("value", "form"), [(U, "4"), (U, "5"), ({"u": U}, "5"), ({"c": U.astype(object)}, "5")]
)
def test_a_shape_that_the_file_cannot_hold_is_refused(tmp_path, value, form):
    scipy.io.savemat(path := tmp_path / "a.mat", {"u": value}, format=form)
    shapes = struct.pack("<2i", 2, 3), struct.pack("<2i", 10**6, 10**6)
    path.write_bytes(path.read_bytes().replace(*shapes, 1))
    with pytest.raises(SampleError, match=r"a\.mat .* claims 1,000,000,000,000 values"):
        simshard.read_run(path)
