"""Files attached to a sample, encoded and decoded by extension with webdataset's own handlers."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from zipfile import BadZipFile

import numpy as np

from simshard.codec.member_names import MAX_MEMBER_NAME_LENGTH
from simshard.codec.npy import check_npy, check_npz
from simshard.model.errors import DamageError, SampleError, describe

IMAGES = ("png", "jpg", "jpeg")
# Whatever is not listed is refused, in writing and in reading: pickle and torch formats run code.
EXTENSIONS = ("txt", "json", "npy", "npz", *IMAGES)


def extension_of(name: str) -> str:
    """Return a name's last extension, in lower case and without the dot."""
    return name.rpartition(".")[2].lower()


class StoredExtras(Mapping[str, Any]):
    """A stored sample's extras, by file name.

    Each is decoded on access, so that a sample is read without webdataset, which imports torch.
    """

    def __init__(self, encoded: dict[str, bytes]) -> None:
        self.encoded = encoded

    def __getitem__(self, name: str) -> Any:
        return _decode(name, self.encoded[name])

    def __contains__(self, name: object) -> bool:
        return name in self.encoded

    def __iter__(self) -> Iterator[str]:
        return iter(self.encoded)

    def __len__(self) -> int:
        return len(self.encoded)

    def __repr__(self) -> str:
        return f"<extras {list(self)}>"


def encode_extras(sample: Any) -> dict[str, bytes]:
    """Encode a sample's extras by their extensions, in order of name.

    Extras that were read from a dataset keep their bytes, so a JPEG is not compressed again.
    """
    extras = getattr(sample, "extras", {})
    if not isinstance(extras, Mapping):
        raise SampleError(f"extras must map file names to values, not be a {type(extras).__name__}")
    values = extras.encoded if isinstance(extras, StoredExtras) else extras
    return {name: _encode(name, values[name]) for name in sorted(values, key=str)}


def _check_name(name: object) -> None:
    pattern = rf"[A-Za-z0-9][A-Za-z0-9_.-]{{0,{MAX_MEMBER_NAME_LENGTH - 1}}}"
    if not isinstance(name, str) or not re.fullmatch(pattern, name):
        raise SampleError(
            f"the extra {name!r} needs a name of up to {MAX_MEMBER_NAME_LENGTH} ASCII letters, "
            "digits, '_', '.' or '-'"
        )
    if extension_of(name) not in EXTENSIONS:
        raise SampleError(
            f'the extra "{name}" must end in one of .{", .".join(EXTENSIONS)}. '
            "Pickle and torch formats are refused, since reading them runs code"
        )


def _encode(name: str, value: Any) -> bytes:
    _check_name(name)
    import PIL.Image
    from webdataset.writer import default_handlers, encode_based_on_extension1

    try:
        if extension_of(name) in IMAGES and getattr(value, "dtype", None) == np.uint8:
            # webdataset takes transparency only from an image, not from an array.
            value = PIL.Image.fromarray(value)
        if extension_of(name) == "json" and isinstance(value, str):
            # webdataset would take it for the file's text.
            value = json.dumps(value)
        data: bytes = encode_based_on_extension1(value, name, default_handlers)
        # Catches bytes that are not what the name says, and arrays that hold pickled objects.
        _decode(name, data)
    except Exception as error:
        raise SampleError(
            f'the extra "{name}", a {type(value).__name__}, cannot be stored as '
            f".{extension_of(name)}: {describe(error)}"
        ) from error
    return data


def refuse_unsafe_member(name: str, data: bytes) -> None:
    """Refuse what would make a decoder run code, or allocate more than the bytes can fill."""
    extension = extension_of(name)
    if extension not in EXTENSIONS:
        raise DamageError(f'"{name}" is a kind of member that simshard never stores')
    if check := {"npy": check_npy, "npz": check_npz}.get(extension):
        try:
            check(data)
        except (ValueError, BadZipFile) as error:
            raise DamageError(f'"{name}" is not a valid .{extension}: {error}') from None


def _decode(name: str, data: bytes) -> Any:
    _check_name(name)
    refuse_unsafe_member(name, data)
    from webdataset.autodecode import decoders, imagehandler

    if extension_of(name) not in IMAGES:
        return decoders[extension_of(name)](data)
    import PIL.Image

    with PIL.Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]) as image:
        if image.mode.startswith(("I", "F")):
            raise SampleError("the image has more than 8 bits, which only .npy keeps")
        colours = "l8" if image.mode in ("1", "L") else "rgb8"
        spec = "rgba8" if image.has_transparency_data else colours
    return imagehandler(spec)(name.lower(), data)
