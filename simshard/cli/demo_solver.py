"""The demo's solver: a hot spot that drifts and spreads over a plate with cold edges.

dT/dt + v . grad T = k laplace T on the unit square, by explicit upwind finite differences.
"""

import math

import numpy as np

from simshard.model.tree import Array

END_TIME = 1.0
_SIDE = 33
_STEPS = 1000
_STEPS_PER_SNAPSHOT = 50


def solve(diffusivity: float, speed: float, angle: float, until: float) -> dict[str, Array]:
    """Simulate up to the time `until`, and return named arrays as the `.npz` reader takes them.

    The time step is fixed, so the scheme is unstable for a diffusivity above about 0.24.
    """
    axis = np.linspace(0, 1, _SIDE)
    x, y = np.meshgrid(axis, axis, indexing="ij")
    dx, dt = axis[1], END_TIME / _STEPS
    vx, vy = speed * math.cos(math.radians(angle)), speed * math.sin(math.radians(angle))
    heat = np.pad(100 * np.exp(-((x - 0.5) ** 2 + (y - 0.5) ** 2) / 0.02)[1:-1, 1:-1], 1)

    snapshots = {0.0: heat.flatten()}
    for step in range(1, round(until / dt) + 1):
        centre = heat[1:-1, 1:-1]
        west, east, south, north = heat[:-2, 1:-1], heat[2:, 1:-1], heat[1:-1, :-2], heat[1:-1, 2:]
        with np.errstate(over="ignore", invalid="ignore"):
            spread = diffusivity * (west + east + south + north - 4 * centre) / dx**2
            drift_x = abs(vx) * (centre - (west if vx > 0 else east)) / dx
            drift_y = abs(vy) * (centre - (south if vy > 0 else north)) / dx
            centre += dt * (spread - drift_x - drift_y)
        if step % _STEPS_PER_SNAPSHOT == 0:
            snapshots[step / _STEPS * END_TIME] = heat.flatten()

    corner = np.arange(_SIDE**2).reshape(_SIDE, _SIDE)[:-1, :-1].reshape(-1, 1)
    return {
        "points": np.column_stack([x.ravel(), y.ravel()]),
        "triangles": (corner + np.array([0, _SIDE, 1, 1, _SIDE, _SIDE + 1])).reshape(-1, 3),
        "time": np.array(list(snapshots)),
        "temperature": np.array(list(snapshots.values())),
    }
