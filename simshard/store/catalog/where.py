"""The conditions of `Split.where`. Python's parser reads them, but they never run as code."""

import ast
import operator
import re
from collections.abc import Callable, Collection, Mapping
from itertools import pairwise
from typing import Any

from simshard.model.errors import UsageError
from simshard.model.feature_names import ambiguous, leaf_names, names_of
from simshard.model.wording import did_you_mean, listed
from simshard.store.catalog.records import STATISTICS

# None is a value that the sample lacks, and a condition on it is neither true nor false.
Term = Callable[[Mapping[str, Any]], Any]

_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
}
_ALLOWED = (
    "A condition has columns, numbers and quoted text; == != < <= > >= in; and, or, not; "
    "+ - * / %; and `is None`. Put an unusual column name in backticks."
)


def matching(condition: str, rows: list[dict[str, Any]]) -> list[int]:
    """Return the indices of the rows for which the condition is true."""
    quoted: dict[str, str] = {}

    def as_name(found: re.Match[str]) -> str:
        name = f"_quoted_{found.start()}_"
        quoted[name] = found[2]
        return found[1] or name

    try:
        text = _QUOTED.sub(as_name, condition).strip().replace("\n", " ")
        # Any other kind of space, as from a web page, unless it is in quoted text.
        text = re.sub(rf"{_QUOTED.pattern}|\s", lambda found: found[1] or " ", text)
        columns = dict.fromkeys(key for row in rows for key in row)
        term = _Compiler(columns, quoted).term(ast.parse(text, mode="eval").body)
        return [index for index, row in enumerate(rows) if _truth(term(row))]
    except UsageError as error:
        raise UsageError(f"where({condition!r}): {error}") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(f"where({condition!r:.200}) cannot be read. {_ALLOWED}") from None


class _Compiler:
    """Turns the syntax tree of a condition into a function of a row."""

    def __init__(self, columns: Collection[str], quoted: Mapping[str, str]) -> None:
        self._columns, self._quoted = columns, quoted

    def term(self, node: ast.expr) -> Term:
        """Return the function that evaluates `node`, or raise if its syntax is not allowed."""
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return lambda _: value
            case ast.Name() | ast.Attribute():
                return self._column(self._name(node))
            case ast.BoolOp(op, values):
                return _combined(isinstance(op, ast.Or), list(map(self.term, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return _negated(self.term(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return self.term(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                one, other, apply = self.term(left), self.term(right), _ARITHMETIC[type(op)]
                return lambda row: _calculated(apply, one(row), other(row))
            case ast.Compare(left, ops, comparators):
                links = zip(ops, pairwise([left, *comparators]), strict=True)
                return _combined(False, [self._comparison(op, *pair) for op, pair in links])
        raise UsageError(f"{ast.unparse(node)} is not allowed. {_ALLOWED}")

    def _comparison(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> Term:
        one = self.term(left)
        match op, right:
            case ast.Is() | ast.IsNot(), ast.Constant(value=None):
                return lambda row: (one(row) is None) == isinstance(op, ast.Is)
            case ast.In() | ast.NotIn(), ast.List(items) | ast.Tuple(items) | ast.Set(items):
                among = _combined(True, [self._comparison(ast.Eq(), left, item) for item in items])
                if items and all(isinstance(item, ast.Constant) for item in items):
                    among = _member(one, [self.term(item)({}) for item in items])
                return among if isinstance(op, ast.In) else _negated(among)
        if type(op) not in _COMPARISONS:
            raise UsageError("`in` takes a list in brackets, and `is` takes only None.")
        other, apply = self.term(right), _COMPARISONS[type(op)]
        return lambda row: _compared(apply, one(row), other(row))

    def _name(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return self._quoted.get(name, name)
            case ast.Attribute(owner, name):
                return f"{self._name(owner)}.{name}"
        raise UsageError(f"{ast.unparse(node)} is not allowed. {_ALLOWED}")

    def _column(self, name: str) -> Term:
        for spelling in (name, name.removeprefix("Global/")):
            if spelling in self._columns or not self._columns:
                return operator.methodcaller("get", spelling)
        suffix = next((f".{key}" for key in STATISTICS if name.endswith(f".{key}")), "")
        features = [key.removesuffix(suffix) for key in self._columns if key.endswith(suffix)]
        names, feature = names_of(features), name.removesuffix(suffix)
        if not (found := names.preferred(feature)):
            leaves = leaf_names(self._columns)
            raise UsageError(
                f'there is no column "{name}".{did_you_mean(name, leaves)} '
                f"The columns are {listed(leaves, 20)}. Text goes in quotes."
            )
        try:
            names.check_not_shared(feature)
        except KeyError as error:
            raise UsageError(f"{error.args[0]} Put it in backticks.") from None
        try:
            columns = [path + suffix for path in names.one(feature).arrays]
        except KeyError:
            several = ambiguous(name, (field.path + suffix for field in found))
            raise UsageError(f"{several.args[0]}, in backticks.") from None
        if len(columns) > 1 and suffix not in (".min", ".max"):
            raise UsageError(
                f'"{name}" is not one number. Name a component: {listed(leaf_names(columns))}.'
            )
        extreme = min if suffix == ".min" else max
        return lambda row: extreme((row[key] for key in columns if key in row), default=None)


def _truth(value: Any) -> bool | None:
    # A flag is often stored as a number.
    if value is not None and value not in (0, 1):
        raise UsageError(f"{value!r} is neither true nor false. Compare it with something.")
    return None if value is None else bool(value)


def _negated(term: Term) -> Term:
    return lambda row: None if (truth := _truth(term(row))) is None else not truth


def _combined(decisive: bool, terms: list[Term]) -> Term:
    """Join terms with `or` if `decisive` is True, or with `and` if it is False."""

    def combined(row: Mapping[str, Any]) -> bool | None:
        truths = [_truth(term(row)) for term in terms]
        return decisive if decisive in truths else None if None in truths else not decisive

    return combined


def _member(term: Term, values: list[Any]) -> Term:
    """Return the term for `term in values`. It uses a set, since a list of run ids can be long."""
    known = set(values)
    return lambda row: (value := term(row)) in known or _compared(operator.eq, value, values[0])


def _compared(apply: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    if one is None or other is None:
        return None
    if isinstance(one, str) != isinstance(other, str):
        raise UsageError(f"text cannot be compared with a number: {one!r} and {other!r}.")
    return apply(one, other)


def _calculated(apply: Callable[[Any, Any], Any], one: Any, other: Any) -> Any:
    if isinstance(one, str) or isinstance(other, str):
        raise UsageError(f"there is no arithmetic on text: {one!r} and {other!r}.")
    try:
        return None if one is None or other is None else apply(one, other)
    except ArithmeticError:
        return None
