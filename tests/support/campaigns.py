"""Small campaigns in the layouts of the field, whose values say where they belong."""

import json
from pathlib import Path

import h5py
import netCDF4
import numpy as np
from meshes import unpacked
from the_well.utils.dummy_data import write_dummy_data
from vtk_files import CUBE, cube, grid, with_fields, write

TRIANGLE = "facet normal 0 0 1\nouter loop\nvertex 0 0 0\nvertex {0} 0 0\nvertex 0 1 0\nendloop\n"


def counting(*shape, start=0):
    return start + np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def patch(value, x=0):
    points = CUBE[:4] + np.array([x, 0, 0])
    return with_fields(grid(points, (9, range(4))), cells={"cp": [float(value)]})


def write_stl(path, size=1):
    path.write_text(f"solid body\n{TRIANGLE.format(size)}endfacet\nendsolid body\n")


def ship_in_parts(path, count=2):
    content = path.read_bytes()
    path.unlink()
    size = len(content) // count + 1
    for number in range(count):
        Path(f"{path}.{number:02}.part").write_bytes(content[number * size :][:size])


def nested(runs):
    for bracket in (1, 2):
        for load in (1, 2, 3):
            folder = write(
                cube(10.0 * bracket + load), runs / f"bracket_{bracket}/load_{load}/job.vtu"
            ).parent
            (folder / "load.json").write_text(json.dumps({"force": 100.5 * load}))
        (folder.parent / "design.json").write_text(json.dumps({"thickness": bracket + 0.5}))


def openfoam(runs):
    (unpacked("sweep", runs.parent / "unpacked") / "sweep").replace(runs)


def well(runs):
    for number, split in enumerate(("train", "valid")):
        (runs / "data" / split).mkdir(parents=True)
        np.random.seed(number)
        write_dummy_data(runs / "data" / split / "dummy.hdf5")


def pdebench(runs):
    with h5py.File(runs / "1D_Burgers_Nu0.01.hdf5", "w") as file:
        file["tensor"] = counting(3, 4, 8, start=100)
        file["x-coordinate"], file["t-coordinate"] = np.linspace(0, 1, 8), np.arange(5) / 4
        file.attrs["Nu"] = 0.01


def arrays(runs):
    np.savez(runs / "darcy.npz", a=counting(4, 6, 6, start=100), u=-counting(4, 6, 6, start=100))


def cars(runs):
    for number in (1, 2, 3):
        run = runs / f"run_{number}"
        ship_in_parts(write(cube(float(number)), run / f"volume_{number}.vtu"))
        for name, x in (("m100", -1), ("p200", 2), ("p400", 4)):
            write(patch(number + x / 10, x), run / f"slices/xNormal_{name}.vtu")
        write_stl(run / f"car_{number}.stl", number)
        (run / f"forces_{number}.csv").write_text(f"Cd,Cl\n0.3{number},0.1\n")
        (run / f"forces_fixed_area_{number}.csv").write_text(f"Cd,Cl\n0.4{number},0.1\n")


def airfoils(runs):
    names = ["foil_31.5_-2.0", "foil_40.25_4.5", "foil_52.0_8.25"]
    for number, name in enumerate(names, 1):
        write(cube(float(number)), runs / name / f"{name}_internal.vtu")
    lists = {"full_train": names[:2], "full_test": names[2:], "scarce_train": names[:1]}
    (runs / "manifest.json").write_text(json.dumps(lists))


def write_netcdf(path, start=273.0, form="NETCDF4"):
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, size in (("time", 2), ("y", 2), ("x", 3)):
            file.createDimension(name, size)
            file.createVariable(name, "f8", name)[:] = np.arange(size) / 2
        packed = file.createVariable("t2m", "i2", ("time", "y", "x"), fill_value=-32767)
        packed.scale_factor, packed.add_offset, packed.units = 0.5, 273.0, "K"
        packed[:] = counting(2, 2, 3, start=start)


def weather(runs):
    for member in range(3):
        write_netcdf(runs / f"member_{member}.nc", 273.0 + member)
