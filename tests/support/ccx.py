"""Runs CalculiX on a small bar of three cells and two materials."""

import os
import shutil
import subprocess

import pytest

# Neither nodes nor elements are numbered from 1 without gaps.
NODES = {
    10 * slab + corner: (2 * slab, y, z)
    for slab in range(4)
    for corner, (y, z) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)], 1)
}
ELEMENTS = [2, 7, 12]
LOAD = "*CLOAD\nTIP,3,1.\n"
OUTPUT = "*NODE FILE\nU\n*EL FILE\nS\n*NODE PRINT,NSET=NALL\nU\n"


def step(procedure, output=OUTPUT, options=""):
    return f"*STEP{options}\n{procedure}\n{output}*END STEP\n"


STATIC, MODES = step(f"*STATIC\n{LOAD}".strip()), step("*FREQUENCY,STORAGE=YES\n4")


def material(name, elements, modulus=210000):
    return (
        f"*MATERIAL,NAME={name}\n*ELASTIC\n{modulus},0.3\n*DENSITY\n7.8e-9\n"
        f"*SOLID SECTION,ELSET={elements},MATERIAL={name}\n"
    )


def bar():
    lines = ["*NODE,NSET=NALL", *(f"{n},{x},{y},{z}" for n, (x, y, z) in NODES.items())]
    for slab, number in enumerate(ELEMENTS):
        nodes = ",".join(map(str, list(NODES)[4 * slab : 4 * slab + 8]))
        lines += [f"*ELEMENT,TYPE=C3D8,ELSET=E{min(slab, 1)}", f"{number},{nodes}"]
    lines += ["*NSET,NSET=FIX\n1,2,3,4", "*NSET,NSET=TIP\n31,32,33,34", "*BOUNDARY\nFIX,1,3\n"]
    return "\n".join(lines) + material("STEEL", "E0") + material("ALU", "E1", 70000)


def run(program, *arguments, cwd):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [program, *arguments], cwd=cwd, env=environment, capture_output=True, check=False
    )


def solve(path, steps, model=None, binary=False):
    """Write the job `path`, which is named without a suffix, and return its `.frd`."""
    deck = (model or bar()) + steps
    if binary:
        deck = deck.replace("*NODE FILE", "*NODE OUTPUT").replace("*EL FILE", "*ELEMENT OUTPUT")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".inp").write_text(deck)
    run("ccx", path.name, cwd=path.parent)
    return path.with_suffix(".frd")


def printed_displacements(frd):
    """From the job's `.dat`, each table of displacements as {node: [x, y, z]}."""
    tables = []
    for text in frd.with_suffix(".dat").read_text().split(" displacements (")[1:]:
        rows = map(str.split, text.split("\n\n")[1].splitlines())
        tables.append({int(node): list(map(float, values)) for node, *values in rows})
    return tables
