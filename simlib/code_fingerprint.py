"""A fingerprint of all the code that a function can reach, found from its names and imports.

Nothing is imported. Comments, docstrings, layout and definitions out of reach leave the fingerprint alone.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parent
Name = tuple[str, str]  # a module, and a name at its top level

_EVERYTHING, _ON_IMPORT = "*", ""
# Any other decorator may register its function somewhere, as numba's overload does.
_INERT = {"cache", "contextmanager", "dataclass", "fast_kernel", "intrinsic", "kernel", "or_plain"}


def fingerprint(*roots: Name) -> str:
    """Changes with the definitions of `roots`, and with everything in the package that they name in turn."""
    return hashlib.sha256(
        "".join(_definition(name)[0] for name in sorted(reach(*roots))).encode()
    ).hexdigest()


def reach(*roots: Name) -> set[Name]:
    """The roots and all that they lead to. A class counts as a whole."""
    found, waiting = set(roots), list(roots)
    while waiting:
        new = _definition(waiting.pop())[1] - found
        found |= new
        waiting += new
    return found


@cache
def _path(module: str) -> Path | None:
    package, *parts = module.split(".")
    stem = PACKAGE.joinpath(*parts)
    files = (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if package == PACKAGE.name else ()
    # Listing the folder tells `Genome` from genome.py where file names ignore case.
    return next((file for file in files if file.is_file() and stem.name in _stems(stem.parent)), None)


def _stems(folder: Path) -> set[str]:
    return {path.stem for path in folder.iterdir()}


@cache
def _module(module: str) -> tuple[dict[str, list[ast.stmt]], dict[str, set[Name]]]:
    """The module's statements by the name that they define, and what it imports from the package."""
    path = _path(module)
    statements: dict[str, list[ast.stmt]] = defaultdict(list)
    imports: dict[str, set[Name]] = defaultdict(set)
    for node in ast.parse(path.read_bytes()).body if path else ():
        if isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "__name__ == '__main__'"):
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:  # one statement each, so that a further import changes nothing
                single = type(node)(**{**dict(ast.iter_fields(node)), "names": [alias]})
                statements[(alias.asname or alias.name).partition(".")[0]].append(single)
            for alias_name, origin in _imported(node, module):
                imports[alias_name].add(origin)
        elif not _is_docstring(node):
            for name in _defined(node):
                statements[name].append(node)
    return dict(statements), dict(imports)


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        inert = all(ast.unparse(d).partition("(")[0] in _INERT for d in node.decorator_list)
        return [node.name] if inert else [node.name, _ON_IMPORT]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        return [part.id if isinstance(part, ast.Name) else _ON_IMPORT for part in parts]
    return [_ON_IMPORT]


def _imported(node: ast.Import | ast.ImportFrom, module: str) -> Iterator[tuple[str, Name]]:
    """Each name that the statement takes from the package, and where it leads."""
    for alias in node.names:
        name = (alias.asname or alias.name).partition(".")[0]
        if isinstance(node, ast.ImportFrom) and (node.level or alias.name == "*"):
            raise ImportError(f"{module} has a relative or starred import, which cannot be followed")
        source = node.module or "" if isinstance(node, ast.ImportFrom) else ""
        if _path(inner := f"{source}.{alias.name}".lstrip(".")):
            if source or alias.asname:
                yield name, (inner, _EVERYTHING)
            else:
                raise ImportError(f"{module} must import {inner} with `from` or `as`, to be followed")
        elif _path(source):
            yield name, (source, alias.name)


@cache
def _definition(name: Name) -> tuple[str, frozenset[Name]]:
    """The name's code as text, and the names that it uses."""
    module, own = name
    statements, imports = _module(module)
    used = {(module, _ON_IMPORT)}
    if own == _EVERYTHING:
        used |= {(module, other) for other in statements}
        used |= {origin for origins in imports.values() for origin in origins}
    tree = ast.Module(statements.get(own, []), [])
    nodes, origins = list(ast.walk(tree)), defaultdict(set, {k: set(v) for k, v in imports.items()})
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias, origin in _imported(node, module):
                origins[alias].add(origin)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.body = [line for line in node.body if not _is_docstring(line)]
    used |= origins[own]  # a name that the module only passes on
    attributes = {id(node.value): node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in nodes:
        if isinstance(node, ast.Name):
            whole = [source for source, part in origins[node.id] if part == _EVERYTHING]
            used |= {(source, attributes.get(id(node), _EVERYTHING)) for source in whole}
            used |= {origin for origin in origins[node.id] if origin[1] != _EVERYTHING}
            if node.id in statements and not whole:
                used.add((module, node.id))
    return f"{name}{ast.dump(tree)}", frozenset(used)


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
