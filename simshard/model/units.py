"""Writes units from their exponents, and tells whether two spellings are one unit.

Nothing is converted. A word that is not known here is a unit of its own, so it equals only itself.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

DIMENSIONLESS = "1"

_PREFIXES = {"n": 1e-9, "u": 1e-6, "μ": 1e-6, "m": 1e-3, "c": 1e-2, "d": 0.1}
_PREFIXES |= {"h": 1e2, "k": 1e3, "M": 1e6, "G": 1e9}
_PREFIX_NAMES = {"nano": "n", "micro": "u", "milli": "m", "centi": "c", "hecto": "h"}
_PREFIX_NAMES |= {"kilo": "k", "mega": "M", "giga": "G"}
_BASE = ("m", "g", "s", "K", "A", "mol", "cd", "rad")
_DERIVED = {
    **{"N": "kg m/s^2", "Pa": "N/m^2", "J": "N m", "W": "J/s", "Hz": "1/s", "V": "W/A"},
    **{"bar": "1e5 Pa", "L": "dm^3", "l": "L", "min": "60 s", "h": "3600 s"},
}
_SPELLINGS = {
    "m": "meter metre",
    "g": "gram",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
    "day": "day",
    "K": "kelvin degk",
    "degC": "°c celsius degc deg_c degree_c degrees_c degree_celsius degrees_celsius",
    "degF": "°f fahrenheit degf",
    "deg": "° deg degree",
    "degE": "degree_east degrees_east degree_e degrees_e",
    "degN": "degree_north degrees_north degree_n degrees_n",
    "rad": "radian",
    "mol": "mole",
    "A": "ampere",
    "N": "newton",
    "Pa": "pascal",
    "J": "joule",
    "W": "watt",
    "V": "volt",
    "Hz": "hertz",
    "bar": "bar",
    "%": "percent",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
# These are known as units, and equal only themselves.
_OTHERS = re.compile(
    "[pnuμmcdhkMG]?(Wh|T|F|H|S|C|Wb|eV|Nm|St|P|[Oo]hm|Ω)|rev|rpm|RPM|d|yr|years?|in|inch(es)?|ft|"
    "lb[fm]?|kip|t|psi[ag]?|psf|ksi|atm|Torr|barg|mph|kn|kts?|hp|BTU|Btu|slug|dB|ppm|kgK|molK|Pas|Ns"
)
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}")
NO_UNIT = (*_DASHES, "dimensionless", "nondimensional", "non-dimensional", "unitless")
_NUMBER = r"\d+(?:\.\d+)?"
_FACTOR = re.compile(
    rf"\s*(?P<divides>/|per\s)?[\s*·⋅.]*"
    rf"(?:\((?P<group>[^()]+)\)|(?P<number>{_NUMBER}(?:[eE][-+]?\d+)?)|(?P<word>(?:[^\W\d]|[°%])+))"
    rf"(?:(?:\^|\*\*)?(?P<power>[-+]?{_NUMBER})|(?:\^|\*\*)[({{](?P<enclosed>[-+]?{_NUMBER})[)}}])?"
)


class _Unit(NamedTuple):
    log_scale: float
    powers: dict[str, float]


def units_from(powers: Iterable[tuple[str, float]]) -> str:
    """Return the product of symbols and their exponents as text, such as `kg/(m s^2)`."""
    above, below = list[str](), list[str]()
    for symbol, power in powers:
        if power:
            factor = symbol if abs(power) == 1 else f"{symbol}^{abs(power):g}"
            (above if power > 0 else below).append(factor)
    top, bottom = " ".join(above) or DIMENSIONLESS, " ".join(below)
    return f"{top}/({bottom})" if below[1:] else f"{top}/{bottom}" if below else top


def without_date(text: str) -> str:
    """Return `hours` for CF's `hours since 2020-01-01`. Each run may start at a date of its own."""
    return " ".join(text.split()).partition(" since ")[0]


@lru_cache(1024)
def same_units(one: str, other: str) -> bool:
    """Return whether two texts are spellings of one unit, as `m s-1` and `m/s` are."""
    if one.split() == other.split():
        return True
    first, second = _parsed(one), _parsed(other)
    if first is None or second is None or first.powers != second.powers:
        return False
    return math.isclose(first.log_scale, second.log_scale, abs_tol=1e-9)


def is_unit(text: str) -> bool:
    """Return whether text is made of common units, like `m/s`, `kg m^-3` or `W/(m K)`."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("\N{MINUS SIGN}", "-")
    words = re.split(r"(?<=[^\s/.\d])(?:\^|\*\*)?-?\d(?!\d)|[\s/·⋅.()*-]", text.removeprefix("1/"))
    return text != "N/A" and any(words) and all(map(_is_known, filter(None, words)))


def _is_known(word: str) -> bool:
    word = _symbol(word)
    bare = word[1:] if word[0] in _PREFIXES else word
    is_si = not {word, bare}.isdisjoint([*_BASE, *_DERIVED])
    return is_si or word in _SPELLINGS or bool(_OTHERS.fullmatch(word))


def _parsed(text: str) -> _Unit | None:
    """Return a unit's scale and base units, or None if the text is no product of factors."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    if text.lower() in NO_UNIT:
        text = DIMENSIONLESS
    log_scale, powers, at, is_below = 0.0, Counter[str](), 0, False
    while at < len(text):
        # `J/kg K` is read both ways.
        if not (found := _FACTOR.match(text, at)) or (is_below and not found["divides"]):
            return None
        if (unit := _factor(found)) is None:
            return None
        at, is_below = found.end(), bool(found["divides"])
        power = float(found["power"] or found["enclosed"] or 1) * (-1 if is_below else 1)
        log_scale += power * unit.log_scale
        powers.update({symbol: power * own for symbol, own in unit.powers.items()})
    return _Unit(log_scale, {symbol: power for symbol, power in powers.items() if power})


def _factor(found: re.Match[str]) -> _Unit | None:
    if found["group"]:
        return _parsed(found["group"])
    if found["number"]:
        return _Unit(math.log(number), {}) if (number := float(found["number"])) else None
    word = _symbol(found["word"])
    for prefix, scale in {"": 1, **_PREFIXES}.items():
        symbol = word[len(prefix) :] if word.startswith(prefix) else ""
        if symbol in _BASE:
            return _Unit(math.log(scale), {symbol: 1})
        # `ml` is a volume, but `ch` and `dmin` are not times.
        takes_prefix = not prefix or symbol not in ("h", "min")
        if symbol in _DERIVED and takes_prefix and (unit := _parsed(_DERIVED[symbol])):
            return _Unit(unit.log_scale + math.log(scale), unit.powers)
    return _Unit(0, {word: 1})


def _symbol(word: str) -> str:
    """Return the symbol for a unit's name, as `km` for `kilometres`, or else the word itself."""
    lower = word.lower()
    for name, prefix in {"": "", **_PREFIX_NAMES}.items():
        rest = lower[len(name) :] if lower.startswith(name) else ""
        if symbol := _SYMBOLS.get(rest) or _SYMBOLS.get(rest.removesuffix("s")):
            return prefix + symbol
    return word
