"""Finds the files of a user's function and checksums its code, without running any of it."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.config.user_functions import UserFunction

# With one of these, a module can reach a function that it never names.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "getattr", "__name__"}
_MAX_FOLDER_DEPTH = 3


def module_file(function: UserFunction) -> Path | None:
    """Return the source file of the function's module."""
    return _find(function.function.partition(":")[0], [str(function.folder), *sys.path])


def _find(module: str, folders: list[str]) -> Path | None:
    search, spec = folders, None
    for name in module.split("."):
        if not search or (spec := PathFinder.find_spec(name, search)) is None:
            return None
        search = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin else None


def files_beside(function: UserFunction) -> list[Path]:
    """Return the function's file, and those of all the modules and packages in its folder."""
    packages = (marker.parent for marker in function.folder.glob("*/__init__.py"))
    inside = (file for package in packages for file in package.rglob("*.py"))
    files = {*function.folder.glob("*.py"), *inside}
    return sorted(file for file in {*files, module_file(function)} if file and file.is_file())


def code_checksum(function: UserFunction) -> str:
    """Return a checksum of the code that the function can run.

    That is its module, and what this imports from its package or its folder. Comments, layout and
    the module's unrelated functions and constants do not count, so a check beside it can be edited.
    """
    first, _, name = function.function.partition(":")
    texts, imported, waiting = {}, set[str](), [first]
    folders = [str(function.folder)]
    while waiting:
        module = waiting.pop()
        is_own = module.partition(".")[0] == first.partition(".")[0]
        file = _find(module, [*folders, *(sys.path if is_own else ())])
        if module in texts or not file:
            continue
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError):
            texts[module] = checksum(file.read_bytes())  # compiled, or the import will report it
            continue
        texts[module] = ast.unparse(tree)
        folders += _added_to_path(tree, file) if "sys.path" in texts[module] else []
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        names = set(_imports(tree, package))
        imported |= names - {module}
        waiting += [*names, *filter(None, [module.rpartition(".")[0]])]
    # Another module that imports this one may call any of its functions.
    if first in texts and first not in imported:
        with suppress(SyntaxError):
            texts[first] = ast.unparse(_reachable(ast.parse(texts[first]), name))
    return checksum_of_json(sorted(texts.items()))[:16]


def _added_to_path(tree: ast.Module, file: Path) -> list[str]:
    """Return the folders that a module may add to `sys.path`: those that its texts spell out."""
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = {
        value
        for value in constants
        if isinstance(value, str) and re.fullmatch(r"[\w./ -]{1,200}", value)
    }
    folders = {file.parent, file.parent.parent}
    for _ in range(_MAX_FOLDER_DEPTH):
        names = {*texts, *(text.lstrip("/") for text in texts)}
        below = {folder / name for folder in folders for name in names}
        folders |= {path.resolve() for path in below if os.path.isdir(path)}  # noqa: PTH112 (it never raises)
    return sorted(map(str, folders))


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield all that may be a module among what a module imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _reachable(tree: ast.Module, name: str) -> ast.Module:
    """Return a module without the functions and constants that the function `name` cannot reach."""
    body = [node for node in tree.body if not _is_main_block(node)]
    spare = {node: own for node in body if (own := _only_defines(node)) and own != name}
    while True:
        kept = [node for node in body if node not in spare]
        used = {part.id for node in kept for part in ast.walk(node) if isinstance(part, ast.Name)}
        unused = (
            {} if used & _REFLECTION else {n: own for n, own in spare.items() if own not in used}
        )
        if unused == spare:
            return ast.Module(kept, [])
        spare = unused


def _is_main_block(node: ast.stmt) -> bool:
    is_guard = isinstance(node, ast.If) and not node.orelse
    return is_guard and ast.unparse(node).startswith("if __name__ == '__main__':")


def _only_defines(node: ast.stmt) -> str | None:
    """Return the name of a function or constant whose definition does nothing else, or None."""
    match node:
        case ast.Assign(targets=[ast.Name(name)], value=ast.Constant()):
            return name
        # Another decorator may put it in a registry.
        case ast.FunctionDef(name=name, decorator_list=decorators):
            return name if all(ast.unparse(d).endswith("all_steps") for d in decorators) else None
    return None
