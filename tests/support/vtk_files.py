"""Small datasets, written by VTK itself."""

import numpy as np
from vtkmodules import vtkCommonDataModel as model
from vtkmodules import vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints

CUBE = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)] * 2) + np.repeat(
    [[0, 0, 0], [0, 0, 1]], 4, 0
)


def with_points(data, points):
    own = vtkPoints()
    own.SetData(numpy_to_vtk(np.array(points, float), deep=True))
    data.SetPoints(own)
    return data


def with_fields(data, points=None, cells=None, other=None):
    holders = data.GetPointData(), data.GetCellData(), data.GetFieldData()
    for holder, fields in zip(holders, (points, cells, other), strict=True):
        for name, values in (fields or {}).items():
            array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
            array.SetName(name)
            holder.AddArray(array)
    return data


def grid(points, *cells):
    data = with_points(model.vtkUnstructuredGrid(), points)
    for kind, nodes in cells:
        data.InsertNextCell(kind, len(nodes), list(nodes))
    return data


def cube(value=0.0, shift=0, **other):
    data = grid(CUBE + np.array([shift, 0, 0]), (12, range(8)))
    return with_fields(data, {"x": CUBE[:, 0] + float(shift)}, {"p": [value]}, other)


def write(data, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".vtk":
        writer = vtkIOLegacy.vtkGenericDataObjectWriter()
    elif path.suffix == ".vtm":
        writer = vtkIOXML.vtkXMLMultiBlockDataWriter()
    else:
        writer = getattr(vtkIOXML, f"vtkXML{data.GetClassName()[3:]}Writer")()
    for name, value in settings.items():
        getattr(writer, f"Set{name}")(value)
    writer.SetInputData(data)
    writer.SetFileName(str(path))
    assert writer.Write()
    return path


def listing(path, kind, items):
    path.write_text(f'<VTKFile type="{kind}"><{kind}>{items}</{kind}></VTKFile>')
    return path
