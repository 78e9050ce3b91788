"""Rules about the source as a whole. `lint-imports` also checks the order of its layers."""

import ast
import graphlib
from pathlib import Path

import grimp

import valueq
from valueq.config import catalog

PACKAGE = Path(valueq.__file__).parent


def test_no_module_imports_itself_by_way_of_others():
    graph = grimp.build_graph("valueq", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "valueq.trainer" in graphlib.TopologicalSorter(imports).static_order()


def test_no_code_can_branch_on_an_algorithms_name():
    names = set(catalog.options("algo")) - {"auto"}  # Many settings take that word as a value.
    for path in PACKAGE.rglob("*.py"):
        tree = ast.parse(path.read_text())
        found = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)} & names
        assert not found, path


def test_every_short_name_leads_somewhere():
    assert all(getattr(valueq, name) is not None for name in valueq.HOMES)
