"""A fingerprint of all the code that a function can reach, found from its names and imports.

Nothing is imported. Comments, docstrings, layout and definitions out of reach leave the fingerprint alone.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parent
Name = tuple[str, str]  # a module, and a name at its top level

_EVERYTHING, _ON_IMPORT = "*", ""
# Any other decorator may register its function somewhere, as numba's overload does.
_INERT = {"cache", "contextmanager", "dataclass", "fast_kernel", "intrinsic", "kernel", "or_plain"}


class Sources:
    """The modules in a folder: those of one `package`, or all. Each is read once."""

    def __init__(self, folder: Path, package: str | None = None) -> None:
        self._folder, self._package = folder, package
        self.path, self._module, self._definition = cache(self._find), cache(self._read), cache(self._define)

    def fingerprint(self, *roots: Name) -> str:
        """Changes with the definitions of `roots`, and with everything here that they name in turn."""
        code = "".join(self._definition(name)[0] for name in sorted(self.reach(*roots)))
        return hashlib.sha256(code.encode()).hexdigest()

    def reach(self, *roots: Name) -> set[Name]:
        """The roots and all that they lead to. A class counts as a whole."""
        found, waiting = set(roots), list(roots)
        while waiting:
            new = self._definition(waiting.pop())[1] - found
            found |= new
            waiting += new
        return found

    def _find(self, module: str) -> Path | None:
        parts = module.split(".")
        if not module or self._package not in (None, parts[0]):
            return None
        stem = self._folder.joinpath(*parts)
        files = stem / "__init__.py", stem.with_name(f"{stem.name}.py")
        # Listing the folder tells `Genome` from genome.py where file names ignore case.
        return next((file for file in files if file.is_file() and stem.name in _stems(stem.parent)), None)

    def _read(self, module: str) -> tuple[dict[str, list[ast.stmt]], dict[str, set[Name]]]:
        """The module's statements by the name that they define, and what it imports from here."""
        path = self.path(module)
        statements: dict[str, list[ast.stmt]] = defaultdict(list)
        imports: dict[str, set[Name]] = defaultdict(set)
        for node in ast.parse(path.read_bytes()).body if path else ():
            if isinstance(node, ast.If) and ast.unparse(node.test) in (
                "TYPE_CHECKING",
                "__name__ == '__main__'",
            ):
                continue
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:  # one statement each, so that a further import changes nothing
                    single = type(node)(**{**dict(ast.iter_fields(node)), "names": [alias]})
                    statements[(alias.asname or alias.name).partition(".")[0]].append(single)
                for alias_name, origin in self._imported(node, module):
                    imports[alias_name].add(origin)
            elif not _is_docstring(node):
                for name in _defined(node):
                    statements[name].append(node)
        return dict(statements), dict(imports)

    def _imported(self, node: ast.Import | ast.ImportFrom, module: str) -> Iterator[tuple[str, Name]]:
        """Each name that the statement takes from here, and where it leads."""
        source = ""
        if isinstance(node, ast.ImportFrom):
            is_package = (path := self.path(module)) and path.stem == "__init__"
            source = resolve_name(
                "." * node.level + (node.module or ""), module if is_package else module.rpartition(".")[0]
            )
        for alias in node.names:
            name = alias.asname or alias.name
            if self.path(inner := f"{source}.{alias.name}".lstrip(".")):
                # What is used of `import a.b` or of a starred import cannot be told, so all of it counts.
                yield _ON_IMPORT if "." in name else name, (inner, _EVERYTHING)
            elif self.path(source):
                yield _ON_IMPORT if name == _EVERYTHING else name, (source, alias.name)

    def _define(self, name: Name) -> tuple[str, frozenset[Name]]:
        """The name's code as text, and the names that it uses."""
        module, own = name
        statements, imports = self._module(module)
        used = {(module, _ON_IMPORT)}
        if own == _EVERYTHING:
            used |= {(module, other) for other in statements}
            used |= {origin for origins in imports.values() for origin in origins}
        tree = ast.Module(statements.get(own, []), [])
        nodes, origins = list(ast.walk(tree)), defaultdict(set, {k: set(v) for k, v in imports.items()})
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias, origin in self._imported(node, module):
                    origins[_ON_IMPORT if own == _ON_IMPORT else alias].add(origin)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                node.body = [line for line in node.body if not _is_docstring(line)]
        used |= origins[_ON_IMPORT] | origins[own]  # the second is a name that the module only passes on
        attributes = {id(node.value): node.attr for node in nodes if isinstance(node, ast.Attribute)}
        for node in nodes:
            if isinstance(node, ast.Name):
                whole = [source for source, part in origins[node.id] if part == _EVERYTHING]
                used |= {(source, attributes.get(id(node), _EVERYTHING)) for source in whole}
                used |= {origin for origin in origins[node.id] if origin[1] != _EVERYTHING}
                if node.id in statements and not whole:
                    used.add((module, node.id))
        return f"{name}{ast.dump(tree)}", frozenset(used)


OWN = Sources(PACKAGE.parent, PACKAGE.name)
fingerprint = OWN.fingerprint


def _stems(folder: Path) -> set[str]:
    return {path.stem for path in folder.iterdir()}


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        inert = all(ast.unparse(d).partition("(")[0] in _INERT for d in node.decorator_list)
        return [node.name] if inert else [node.name, _ON_IMPORT]
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        return [part.id if isinstance(part, ast.Name) else _ON_IMPORT for part in parts]
    return [_ON_IMPORT]


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
