"""Recognises Zarr stores, and lists their arrays."""

from pathlib import Path

from simshard.model.errors import SampleError
from simshard.sources.formats.extras import import_extra
from simshard.sources.formats.nested_arrays import ArrayFile, ArrayInFile
from simshard.sources.formats.references import check_links_below


def is_zarr(folder: Path) -> bool:
    """Return whether a folder is a Zarr group or array."""
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def unlabelled_arrays(path: Path) -> ArrayFile | None:
    """List a store's arrays, or return None if all name their dimensions, as xarray needs.

    A store is refused if reading one of its arrays would run code, or take bytes from elsewhere.
    """
    zarr = import_extra("zarr", "zarr", path)
    check_links_below(path, is_zarr)
    root = zarr.open(path.absolute(), mode="r", use_consolidated=False)
    items = {"array": root} if isinstance(root, zarr.Array) else {"": root}
    if isinstance(root, zarr.Group):
        items |= dict(sorted(root.members(max_depth=None)))
    found, labelled = ArrayFile(path.name, {}, {}), isinstance(root, zarr.Group)
    for name, item in items.items():
        names = tuple(filter(None, name.split("/")))
        if isinstance(item, zarr.Group):
            found.attributes.update({(*names, key): value for key, value in item.attrs.items()})
            continue
        metadata = item.metadata.to_dict()
        if "pickle" in str([metadata.get(key) for key in ("filters", "compressor", "codecs")]):
            raise SampleError(f'"{name}" in {path.name} is pickled, and such data is never loaded')
        dimensions = metadata.get("dimension_names") or item.attrs.get("_ARRAY_DIMENSIONS")
        labelled &= bool(dimensions) or not item.shape
        found.arrays[names] = ArrayInFile(item.shape, item.__getitem__)
    return None if labelled else found
