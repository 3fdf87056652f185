"""The solver behind `simshard demo`."""

import numpy as np

from simshard.cli.demo_solver import solve


def test_the_demos_solver_agrees_with_the_analytic_solution():
    solved = solve(diffusivity=0.005, speed=0, angle=0, until=1)
    width = 0.02 + 4 * 0.005
    exact = 100 * 0.02 / width * np.exp(-((solved["points"] - 0.5) ** 2).sum(axis=1) / width)
    assert np.abs(solved["temperature"][-1] - exact).max() < 0.02 * exact.max()
