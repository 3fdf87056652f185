"""How OpenFOAM and CGNS state units."""

import re
from collections.abc import Sequence

from simshard.model.units import DIMENSIONLESS, units_from

_OPENFOAM_BASE = ("kg", "m", "s", "K", "mol", "A", "cd")

_CGNS_SYMBOLS = {
    **{"Kilogram": "kg", "Gram": "g", "Slug": "slug", "PoundMass": "lbm"},
    **{"Meter": "m", "Centimeter": "cm", "Millimeter": "mm", "Foot": "ft", "Inch": "in"},
    **{"Second": "s", "Kelvin": "K", "Celsius": "degC", "Celcius": "degC", "Rankine": "degR"},
    **{"Fahrenheit": "degF", "Degree": "deg", "Radian": "rad"},
}
_CGNS_WITHOUT_UNITS = (
    "NormalizedByDimensional",
    "NormalizedByUnknownDimensional",
    "NondimensionalParameter",
    "DimensionlessConstant",
)
# The standard fixes the exponents of mass, length, time and temperature for the names it defines.
_CGNS_EXPONENTS = {
    r"Coordinate[XYZR]|TurbulentDistance": (0, 1, 0, 0),
    r"Velocity([XYZR]|Theta|Phi|Magnitude|Normal|Tangential|Sound)": (0, 1, -1, 0),
    r"Density(Stagnation)?": (1, -3, 0, 0),
    r"Momentum([XYZ]|Magnitude)": (1, -2, -1, 0),
    r"Pressure(Stagnation|Dynamic)?|EnergyStagnationDensity|SkinFriction[XYZ]": (1, -1, -2, 0),
    r"Temperature(Stagnation)?": (0, 0, 0, 1),
    r"Enthalpy(Stagnation)?|Energy(Internal|Stagnation)|TurbulentEnergyKinetic": (0, 2, -2, 0),
    r"Viscosity(Molecular|Eddy)": (1, -1, -1, 0),
    r"Viscosity(Eddy)?Kinematic|TurbulentSANuTilde": (0, 2, -1, 0),
    r"TurbulentDissipation": (0, 2, -3, 0),
    r"TurbulentDissipationRate|Vorticity([XYZ]|Magnitude)": (0, 0, -1, 0),
    r"Mach|CoefPressure": (0, 0, 0, 0),
}


def openfoam_units(dimensions: str) -> str:
    """Return the units of `[0 1 -1 0 0 0 0]`, or of `[m/s]`, which newer releases may write."""
    inside = dimensions.strip().removeprefix("[").removesuffix("]").strip()
    try:
        powers = list(map(float, inside.split()))
    except ValueError:
        return re.sub(r"\s*([/^])\s*", r"\1", inside)
    return units_from(zip(_OPENFOAM_BASE, powers, strict=False))


def cgns_units(name: str, data_class: str, base_units: str, exponents: Sequence[float]) -> str:
    """Return an array's units from the nodes that hold for it, or "" if they do not say.

    `base_units` has the words of `DimensionalUnits`, for mass, length, time, temperature and angle.
    """
    if data_class in _CGNS_WITHOUT_UNITS:
        return DIMENSIONLESS
    if not exponents and base_units:
        known = (own for names, own in _CGNS_EXPONENTS.items() if re.fullmatch(names, name))
        exponents = next(known, ())
    symbols = [_CGNS_SYMBOLS.get(word, "") for word in base_units.split()] + [""] * 5
    powers = [(symbol, power) for symbol, power in zip(symbols, exponents, strict=False) if power]
    return units_from(powers) if exponents and all(symbol for symbol, _ in powers) else ""
