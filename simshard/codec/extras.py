"""Files attached to a sample, encoded and decoded by extension with webdataset's own handlers."""

import gzip
import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np

from simshard.codec.compression import GZIP_ERRORS
from simshard.codec.member_names import check_extra_name, check_member_name
from simshard.codec.npy import NpyLayout, check_npy, check_npz
from simshard.model.errors import DamageError, SampleError, describe
from simshard.model.sample import Sample

IMAGES = ("png", "jpg", "jpeg")
_PICKLES = ("pkl", "pickle", "pyd", "pth", "pt")
_NO_PICKLES = "Pickle and torch formats are refused, since reading them runs code"


def extension_of(name: str) -> str:
    """Return the extension that says what a member holds, in lower case: `npy` for `U.npy.gz`."""
    return re.sub(r"(\.gz)+$", "", name.lower()).rpartition(".")[2]


def is_pickle(name: str) -> bool:
    """Return whether decoding a member of this name could run code."""
    return extension_of(name) in _PICKLES


class StoredExtras(Mapping[str, Any]):
    """A stored sample's extras, by file name in any case.

    Each is decoded on access, so that a sample is read without webdataset, which imports torch.
    """

    def __init__(self, encoded: dict[str, bytes]) -> None:
        self.encoded = encoded

    def _spelled(self, name: object) -> str | None:
        return next((own for own in self.encoded if own.lower() == str(name).lower()), None)

    def __getitem__(self, name: str) -> Any:
        data = self.encoded[self._spelled(name) or name]
        try:
            return _decode(name, data)
        except DamageError:
            raise
        except Exception as error:
            raise SampleError(
                f'"{name}" cannot be decoded as .{extension_of(name)}: {describe(error)}. '
                "The split's webdataset() gives its bytes."
            ) from error

    def __contains__(self, name: object) -> bool:
        return self._spelled(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.encoded)

    def __len__(self) -> int:
        return len(self.encoded)

    def __repr__(self) -> str:
        return f"<extras {list(self)}>"


def encode_extras(sample: Sample) -> dict[str, bytes]:
    """Encode a sample's extras by their extensions, in order of name.

    Extras that were read from a dataset keep their bytes, so a JPEG is not compressed again.
    """
    extras = sample.extras
    if not isinstance(extras, Mapping):
        raise SampleError(f"extras must map file names to values, not be a {type(extras).__name__}")
    values = extras.encoded if isinstance(extras, StoredExtras) else extras
    encoded = {}
    for name in sorted(values, key=str):
        (check_member_name if sample.keyed else check_extra_name)(name)
        value = values[name]
        if extension_of(name) == "json" and isinstance(value, str):
            # webdataset would take it for the file's text.
            value = json.dumps(value)
        encoded[name] = encode_member(name, value)
    return encoded


def encode_member(name: str, value: Any) -> bytes:
    """Encode a value by the extension of `name`. Bytes stay as they are."""
    if is_pickle(name):
        raise SampleError(f'"{name}" cannot be stored. {_NO_PICKLES}')
    try:
        is_encoded = isinstance(value, bytes | bytearray | memoryview)
        data = bytes(value) if is_encoded else _encode(name, value)
        if any(layout.dtype.hasobject for layout in _array_layouts(name, data)):
            raise ValueError("an array of objects would need allow_pickle")
    except Exception as error:
        raise SampleError(
            f'"{name}", a {type(value).__name__}, cannot be stored as '
            f".{extension_of(name)}: {describe(error)}"
        ) from error
    return data


def _encode(name: str, value: Any) -> bytes:
    if _is_gzipped(name):
        # webdataset would put the time into the gzip header, and so into the shard's bytes.
        return gzip.compress(_encode(name[:-3], value), mtime=0)
    extension = extension_of(name)
    if extension == "npy":
        if hasattr(value, "mask") and isinstance(value, np.ndarray):
            raise SampleError("it is masked; store its values and its mask separately")
        # As webdataset's encoder does, without importing torch.
        np.save(file := io.BytesIO(), value, allow_pickle=False)
        return file.getvalue()
    import PIL.Image
    from webdataset.writer import default_handlers, encode_based_on_extension1

    if extension not in default_handlers and not isinstance(value, str):
        raise SampleError("webdataset has no encoder for that extension, so give bytes or text")
    if extension in IMAGES and getattr(value, "dtype", None) == np.uint8:
        # webdataset takes transparency only from an image, not from an array.
        value = PIL.Image.fromarray(value)
    data = bytes(encode_based_on_extension1(value, f"key.{name}", default_handlers))
    # Catches a value that would not come back, such as 2.5 under `cls`.
    _decode(name, data)
    return data


def check_arrays(name: str, data: bytes) -> None:
    """Refuse an `.npy` or `.npz` that would make numpy allocate more than its bytes can fill."""
    _array_layouts(name, data)


def _array_layouts(name: str, data: bytes) -> list[NpyLayout]:
    if not (check := {"npy": check_npy, "npz": check_npz}.get(extension_of(name))):
        return []
    try:
        return check(gzip.decompress(data) if _is_gzipped(name) else data)
    except (ValueError, BadZipFile, *GZIP_ERRORS) as error:
        raise DamageError(f'"{name}" is not a valid .{extension_of(name)}: {error}') from None


def _is_gzipped(name: str) -> bool:
    return name.lower().endswith(".gz")


def _decode(name: str, data: bytes) -> Any:
    """Decode a member by its extension. A pickle, or what has no decoder, stays bytes."""
    if _is_gzipped(name):
        return _decode(name[:-3], gzip.decompress(data))
    check_arrays(name, data)
    from webdataset.autodecode import decoders, imagehandler

    extension = extension_of(name)
    if extension not in IMAGES:
        has_decoder = extension in decoders and not is_pickle(name)
        return decoders[extension](data) if has_decoder else data
    import PIL.Image

    with PIL.Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]) as image:
        if image.mode.startswith(("I", "F")):
            # webdataset would cut it to 8 bits.
            return np.array(image)
        colours = "l8" if image.mode in ("1", "L") else "rgb8"
        spec = "rgba8" if image.has_transparency_data else colours
    return imagehandler(spec)(name.lower(), data)
