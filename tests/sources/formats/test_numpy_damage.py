"""NumPy files that fail their CRC, or claim more than they hold."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

import simshard
from simshard.config.sources import Samples
from simshard.model.errors import SampleError
from simshard.sources.formats.stacks.opening import open_stack


def claiming(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + bytes(64)


def first_sample(path):
    with open_stack([path], Samples(axis=0)) as stack:
        return stack.read("0", [])


@pytest.mark.parametrize("read", [simshard.read_run, first_sample])
@pytest.mark.parametrize("method", [None, zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_array_that_its_file_cannot_hold_is_refused(tmp_path, read, method):
    path = tmp_path / ("a.npy" if method is None else "a.npz")
    if method is None:
        path.write_bytes(claiming((10**6, 10**6)))
    else:
        with zipfile.ZipFile(path, "w", method) as archive:
            archive.writestr("u.npy", claiming((10**6, 10**6)))
            archive.filelist[0].file_size = 10**13 if method else archive.filelist[0].file_size
    with pytest.raises(SampleError, match=r"a\.np. is cut short .* claims 1,000,000,000,000"):
        read(path)


@pytest.mark.parametrize("read", [simshard.read_run, first_sample])
@pytest.mark.parametrize(
    ("old", "new"), [(np.float64(3).tobytes(), np.float64(7).tobytes()), (b"(4, ", b"(2, ")]
)
def test_an_archive_that_fails_its_crc_is_refused(tmp_path, read, old, new):
    np.savez(path := tmp_path / "a.npz", u=np.ones((4, 9000)) + np.arange(4)[:, None])
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(SampleError, match=r"a\.npz is cut short or damaged: Bad CRC"):
        read(path)


def test_the_samples_of_an_archive_do_not_each_read_all_of_it(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    np.savez(path := tmp_path / "a.npz", u=np.ones((20, 20_000)))
    first_sample(path)
    before = bytes_read()
    first_sample(path)
    assert bytes_read() - before < path.stat().st_size / 4


@pytest.mark.parametrize("read", [simshard.read_run, first_sample])
def test_arrays_saved_after_the_first_are_not_dropped(tmp_path, read):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, np.zeros((2, 3)))
        np.save(file, np.ones((2, 3)))
    with pytest.raises(SampleError, match="holds several arrays"):
        read(tmp_path / "a.npy")
