# mypy: ignore-errors
"""The decoder that a card shows, from its first import on. It must need nothing but numpy.

It repeats the rule of `Outline.indices`, and a test holds the two together.
"""

import gzip
import json

import numpy as np


def decode(samples):
    """Yield each sample's run, its times, and for each time its arrays by path."""
    shard = None
    for sample in samples:
        if sample["__url__"] != shard:
            shard, shared = sample["__url__"], {}
        about, members = json.loads(sample["json"]), []
        for member in about["members"]:
            if (data := shared.get(member.get("shared"))) is None:
                data = sample[member["name"].lower()]
                data = gzip.decompress(data) if "gzip" in member else data
            if "shared" in member:  # a mesh, which only its first sample in the shard has
                shared[member["shared"]] = data
            members.append(member | {"data": data})
        steps = [{} for _ in about["times"]]
        for feature in about["features"]:
            arrays = [read_array(array, members) for array in feature["arrays"]]
            for step, number in zip(steps, at_each_step(feature, about["features"]), strict=True):
                if number is not None:
                    step.setdefault(feature["path"], arrays[number])
        yield {"run": about["run"], "times": list(map(float, about["times"])), "steps": steps}


def read_array(array, members):
    if "hex" in array:
        stored, offset = array | {"data": bytes.fromhex(array["hex"])}, 0
    else:
        stored = members[array["member"]]
        offset = stored["blocks"][array["block"]][0]
    dtype, order = stored["dtype"].replace(">", "<"), "F" if stored.get("fortran") else "C"
    return np.ndarray(array["shape"], dtype, stored["data"], offset, order=order)


def is_constant(feature):
    is_logged = feature["path"].startswith("Global/instant_") and 0 in feature["at"][1:]
    return len(feature["arrays"]) == 1 and feature["at"][0] == 0 and not is_logged


def at_each_step(feature, features):
    """Return, for each step, the number of the feature's array that holds there, or None."""
    at, path = list(feature["at"]), feature["path"]
    if feature["kind"] == "field" and is_constant(feature):
        return [0] * len(at)
    if feature["kind"] != "mesh" or None not in at:
        return at
    # A mesh holds while its zone is there. Cells and boundaries end when the zone is remeshed.
    zone = [f for f in features if f["path"].split("/")[:2] == path.split("/")[:2]]
    sections = [f["at"] for f in zone if f["path"].endswith("/ElementConnectivity")]
    points = [f for f in zone if f["path"].split("/")[-1].startswith("Coordinate")]
    stays = all(is_constant(f) for f in zone if f["kind"] == "mesh")
    stays = stays or any(is_constant(f) for f in zone if f["kind"] == "field")
    cells = shape = held = held_for = None
    for step, number in enumerate(feature["at"]):
        if any(section[step] is not None for section in sections):
            cells = [section[step] for section in sections]
        if points and (own := points[0]["at"][step]) is not None:
            shape = points[0]["arrays"][own]["shape"]
        if number is not None:
            held, held_for = number, (cells, shape)
        elif stays or any(f["at"][step] is not None for f in zone):
            at[step] = held if feature in points or held_for == (cells, shape) else None
    return at
