"""Draws samples, and keeps what each picture was made from."""

from typing import NamedTuple

import numpy as np
import pytest

import simshard
from simshard.drawing import arrays, steps
from simshard.drawing.bodies import Body
from simshard.drawing.camera import Camera
from simshard.drawing.fields import domains_of, zones_with_points
from simshard.drawing.panels import Title
from simshard.drawing.sample import Painter
from simshard.drawing.statistics import PlotScale
from simshard.store.local import LocalStore
from simshard.store.stored_split import stored_split


class Seen(NamedTuple):
    """What a picture shows. `values` are those of its pixels, its curves or its matrix."""

    title: Title
    values: object
    scale: PlotScale
    camera: Camera | None = None
    pixels: np.ndarray | None = None
    light: np.ndarray | None = None
    has_gaps: bool = False

    @property
    def name(self):
        return ": ".join(filter(None, self.title))

    @property
    def places(self):
        """Where in space each pixel of a flat view is."""
        return self.camera.plane()[self.pixels]


class Studio:
    def __init__(self, out):
        self.out, self.notes = out, []

    def store(self, *samples, **options):
        given = [simshard.Sample.from_arrays(s) if isinstance(s, dict) else s for s in samples]
        simshard.save_to_disk(self.out, given.__getitem__, {"train": range(len(given))}, **options)
        self.folder = LocalStore(self.out)
        self.painter = Painter(self.folder, self.folder.manifest())
        self.split = stored_split(self.folder, self.folder.manifest().splits["train"])
        return self

    def draw(self, position=0, path=None, brief=False, extreme=None):
        def draw(stored):
            if path:
                return self.painter.one_field(stored, path, extreme)
            return self.painter.main_fields(stored, brief)

        drawing = self.split.read(position, draw)
        self.notes = drawing.notes
        return {picture.name: picture for picture in drawing.pictures}

    def cloud_of(self, field, find=domains_of):
        """The points that stand for the last step's mesh, and a field's value at each."""

        def read(stored):
            (scene,) = find(zones_with_points(stored.step(len(stored.outline.times) - 1)))
            shape = Body(scene).surface
            return shape.points, shape.values(scene, field)[:, 0]

        return self.split.read(0, read)


@pytest.fixture
def studio(out, monkeypatch):
    """Stores and draws samples, with a `Seen` in place of each picture."""

    def on_mesh(title, raster, values, scale, camera, _, has_gaps):
        return Seen(title, values, scale, camera, raster.pixels, raster.light, has_gaps)

    def as_plot(title, curves, _, scale):
        return Seen(title, curves, scale)

    monkeypatch.setattr(steps, "mesh_picture", on_mesh)
    monkeypatch.setattr(steps, "plot_picture", as_plot)
    monkeypatch.setattr(arrays, "plot_picture", as_plot)
    monkeypatch.setattr(arrays, "array_picture", as_plot)
    return Studio(out)
