"""Spellings of one unit are equal, and nothing else is."""

import pytest

from simshard.model.units import same_units


@pytest.mark.parametrize(
    "spellings",
    [
        ["m/s", "m s-1", "m s^-1", "m.s-1", "m*s**-1", "m·s⁻¹", "meters per second", "m / s"],
        ["Pa", "kg/(m s^2)", "kg m-1 s-2", "N/m²", "kg/m/s^2", "pascals"],
        ["m^2/s^2", "m2 s-2", "J/kg", "(m/s)^2"],
        ["1", "-", "dimensionless", "kg/kg"],
        ["hPa", "mbar", "millibars", "100 Pa"],
        ["°C", "degC", "degrees_Celsius"],
        ["days since 2000-01-01", "days  since 2000-01-01"],
    ],
)
def test_spellings_of_one_unit_are_equal(spellings):
    assert [other for other in spellings if not same_units(spellings[0], other)] == []


def test_other_units_differ():
    pairs = [("m", "mm"), ("MPa", "mPa"), ("K", "degC"), ("deg", "rad"), ("ms-1", "m s-1")]
    pairs += [("%", "1"), ("km/h", "m/s"), ("J/kg K", "J K/kg"), ("psi", "Pa"), ("m", "m^2")]
    pairs += [("days since 2000-01-01", "days since 2001-01-01"), ("0", "1"), ("m(", "m)")]
    assert [pair for pair in pairs if same_units(*pair)] == []
