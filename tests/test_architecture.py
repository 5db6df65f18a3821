"""Rules about the package's source: no import circles, and each concern stays in its package."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

ROOT = Path(__file__).parents[1]
# The standard library documents these: a named tuple's members, and `os._exit`.
DOCUMENTED = {"_asdict", "_exit", "_field_defaults", "_fields", "_make", "_replace"}


def read_modules():
    """Each module's syntax tree, by its dotted name."""
    modules = {}
    for path in sorted((ROOT / "dbtorch").rglob("*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        modules[name] = ast.parse(path.read_text(encoding="utf-8"))
    return modules


def imports(tree, modules):
    """Those of `modules` that are imported anywhere in `tree`, in a function or for types too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def import_circles(modules):
    """The groups of modules that can each reach all the others by imports."""
    imported = [set(imports(tree, modules)) for tree in modules.values()]
    edges = np.array([[name in names for name in modules] for names in imported])
    groups = defaultdict(list)
    for name, group in zip(
        modules, connected_components(edges, connection="strong")[1], strict=True
    ):
        groups[group].append(name)
    return [names for names in groups.values() if len(names) > 1]


def defined_names(tree):
    """Functions, classes, a module's or a class's variables, and what is set on `self`."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.Name(name, ast.Store()):
                yield name
            case ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
                yield name


def used_names(tree):
    """Attributes, also by `getattr` and the like, and imported names, each with its line."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name):
                yield name, node.lineno
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                yield name, node.lineno
            case ast.ImportFrom(names=aliases):
                yield from ((alias.name, node.lineno) for alias in aliases)


def foreign_private_uses(modules):
    """Uses of a private name in a package that doesn't define it. `dbtorch.policy` counts as one.

    Names are matched without their types, so a package's own `_x` hides its use of another's.
    """
    package_of = {name: ".".join(name.split(".")[:2]) for name in modules}
    own = defaultdict(set)
    for module, tree in modules.items():
        own[package_of[module]].update(defined_names(tree))
    return [
        f"{module}:{line} {name}"
        for module, tree in modules.items()
        for name, line in used_names(tree)
        if name.startswith("_") and not name.endswith("__")
        if name not in DOCUMENTED and name not in own[package_of[module]]
    ]


def parsed(sources):
    return {name: ast.parse(source) for name, source in sources.items()}


def test_no_modules_import_each_other():
    assert import_circles(read_modules()) == []


def test_no_package_uses_anothers_private_names():
    modules = read_modules()
    del modules["dbtorch.core.compiling"]  # it extends numba's cache, so numba's version is capped
    assert foreign_private_uses(modules) == []


def modules_with(pattern):
    modules = read_modules().items()
    return {name for name, tree in modules if re.search(pattern, ast.unparse(tree))}


def test_all_sql_is_in_the_store():
    found = modules_with(r"\b(SELECT|INSERT|UPDATE|WHERE|JOIN|PRAGMA|sqlite3)\b")
    packages = {name.rpartition(".")[0] for name in found}
    assert packages - {"dbtorch.data.text"} == {"dbtorch.study.store"}  # that caches embeddings


def test_only_the_engines_know_the_kinds_of_study():
    found = modules_with(
        r"SpaceEngine|SpaceFitter|LearnerEngine|\['space'\] (and|or|else)|if \S*config\.space"
    )
    assert {name.rpartition(".")[0] for name in found} == {"dbtorch.study.engines"}


def test_lazy_imports_and_those_for_types_make_circles():
    sources = {
        "p.a": "def f():\n import p.b",
        "p.b": "if TYPE_CHECKING:\n from p import c",
        "p.c": "from p.a import f",
        "p.d": "import p.a",
    }
    assert import_circles(parsed(sources)) == [["p.a", "p.b", "p.c"]]


def test_a_private_name_is_foreign_outside_its_package():
    sources = {
        "p.one.a": "class A:\n def _f(self): self._x = 1",
        "p.one.b": "a._f(a._x)",
        "p.two": "a._x = 2\ngetattr(a, '_f')\nfrom p.one.a import _g",
    }
    found = foreign_private_uses(parsed(sources))
    assert sorted(found) == ["p.two:1 _x", "p.two:2 _f", "p.two:3 _g"]
