"""The built-in transforms as functions from a sample to a new sample."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from simshard.config.loader import validated
from simshard.config.transforms import Transform
from simshard.model.arguments import as_arguments
from simshard.model.errors import AmbiguousError, UsageError
from simshard.model.sample import Sample
from simshard.sources.formats.objects import sample_of
from simshard.transforms.built_ins import built_in


def _apply(name: str, sample: Sample, /, **options: Any) -> Sample:
    notes: list[str] = []
    transform = built_in(validated(Transform, {name: options}, "simshard.transforms"), notes)
    sample = sample_of(sample, notes)
    try:
        data = {time: transform(tree, time) for time, tree in sample.data.items()}
    except AmbiguousError as error:
        raise UsageError(f"{name}: {as_arguments(error, name)}") from None
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return sample.with_data(data, sample.run)


def surface(
    sample: Sample,
    patches: str | Sequence[str] = (),
    *,
    missing: Literal["cells", "drop"] | None = None,
) -> Sample:
    """Return some patches, or the whole boundary, as a mesh of their own that faces outwards.

    Parameters
    ----------
    sample : Sample
        It is not changed.
    patches : str or list of str, optional
        The names or patterns of patches, families or zones. By default the whole boundary.
    missing : {"cells", "drop"}, optional
        For a field that only some patches have values of: take the cells beside the other faces,
        or leave the field out. Without it, such a field is an error.

    Returns
    -------
    Sample
        It has only those faces and their points. The patches' fields are its cell fields.

    Examples
    --------
    >>> edges = simshard.transforms.surface(simshard.read_run("run_0.npz"))
    >>> edges["Elements_BAR_2/ElementConnectivity"].reshape(-1, 2).tolist()
    [[1, 2], [2, 3], [3, 1]]
    """
    return _apply("surface", sample, patches=patches, missing=missing)


def geometry(sample: Sample) -> Sample:
    """Add each cell's `centre`, and its `volume`, or on a surface its `area` and `normal`.

    Parameters
    ----------
    sample : Sample
        It is not changed.

    Returns
    -------
    Sample
        It has these as cell fields, in the precision of the coordinates.

    Examples
    --------
    >>> simshard.transforms.geometry(simshard.read_run("run_0.npz"))["volume"].round(9)
    array([0.5])
    """
    return _apply("geometry", sample)


def cells_to_points(sample: Sample) -> Sample:
    """Move the cell fields to the points, as the mean of the cells at each point.

    Parameters
    ----------
    sample : Sample
        It is not changed.

    Returns
    -------
    Sample
        Integer fields stay on the cells. The areas and volumes of `geometry` keep their sum.

    Examples
    --------
    >>> sample = simshard.read_run("run_0.npz")
    >>> sample["CellCenterFields/k", 0.0] = [7.0]
    >>> simshard.transforms.cells_to_points(sample)["VertexFields/k"]
    array([7., 7., 7.])
    """
    return _apply("cells_to_points", sample)


def distance(
    sample: Sample,
    to: str | Sequence[str],
    *,
    at: Literal["points", "cells"] | None = None,
    name: str = "distance",
    openings: Literal["close", "keep"] | None = None,
) -> Sample:
    """Add the distance to a surface. If that is closed, it is negative inside.

    Repeated triangles, cracks, small holes and fins do not make it open. It needs the `vtk` extra.

    Parameters
    ----------
    sample : Sample
        It is not changed.
    to : str or list of str
        The names or patterns of patches, families or zones.
    at : {"points", "cells"}, optional
        Where to measure. By default at the cells' centres if they have fields.
    name : str, default "distance"
        The name of the new field.
    openings : {"close", "keep"}, optional
        Whether a part with openings is a body with an inside, or a wall with none. Without it, a
        part that is nearly closed around some of the points is an error.

    Returns
    -------
    Sample
        Every zone has the field, except one that is itself the surface.

    Examples
    --------
    >>> sample = simshard.read_run("run_0.npz")
    >>> simshard.transforms.distance(sample, "Zone", at="cells")["distance"].round(4)
    array([-0.2357])
    """
    return _apply("distance", sample, to=to, at=at, name=name, openings=openings)


def grid(
    sample: Sample,
    shape: Sequence[int],
    bounds: Sequence[Any] = (),
    *,
    slice: Mapping[str, float | Literal["middle"]] | None = None,
) -> Sample:
    """Resample the fields on a regular grid, with a `mask` of the points in the mesh.

    Parameters
    ----------
    sample : Sample
        It is not changed.
    shape : list of int
        The number of points along each axis.
    bounds : list of float, optional
        The lowest and highest coordinate of each axis, in pairs or in one list. By default those
        of the mesh at its first time.
    slice : mapping, optional
        Where a grid of two axes cuts a 3-D mesh, as in `{"z": 0.5}` or `{"y": "middle"}`. A mesh
        that is one cell thick needs none.

    Returns
    -------
    Sample
        It has a structured zone whose fields have this shape, and are 0 outside the mesh. A
        field `U` that only some zones have gets a `mask_U` of its own.

    Examples
    --------
    >>> resampled = simshard.transforms.grid(simshard.read_run("run_0.npz"), [2, 2])
    >>> resampled["pressure"].tolist(), resampled["mask"].tolist()
    ([[0.0, 2.0], [1.0, 0.0]], [[True, True], [True, False]])
    """
    return _apply("grid", sample, shape=shape, bounds=bounds, slice=slice or {})


def point_cloud(
    sample: Sample,
    keep: float = 1,
    *,
    at: Literal["points", "cells"] | None = None,
    seed: int = 0,
) -> Sample:
    """Return the points or the cells' centres in random order, with their fields and no cells.

    Parameters
    ----------
    sample : Sample
        It is not changed.
    keep : float, default 1
        The fraction of them to keep.
    at : {"points", "cells"}, optional
        Which to take. By default the cells' centres if they have fields.
    seed : int, default 0
        The seed of the order, which is the same for all the arrays and steps of a zone.

    Returns
    -------
    Sample
        All its fields are point fields.

    Examples
    --------
    >>> cloud = simshard.transforms.point_cloud(simshard.read_run("run_0.npz"))
    >>> cloud["CoordinateY"], cloud["pressure"]
    (array([0., 1., 0.]), array([1., 2., 0.]))
    """
    return _apply("point_cloud", sample, keep=keep, at=at, seed=seed)
