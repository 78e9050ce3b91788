"""Rules about the source as a whole. `lint-imports` also checks the order of its layers."""

import ast
import graphlib
import re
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


def test_no_kernel_in_place_is_handed_a_new_array():
    """It would never free it. `matrix` and `_streams` return views."""
    trees = [ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")]
    makers, in_place = set(), []
    for node in (node for tree in trees for node in tree.body):
        marks = "".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        if marks.endswith("_in_place"):
            in_place.append(node)
        elif marks.startswith("kernel") and re.search("Array|Fit", ast.unparse(node.returns)):
            makers.add(node.name)
    calls = (each for node in in_place for each in ast.walk(node) if isinstance(each, ast.Call))
    called = {ast.unparse(each.func).rpartition(".")[2] for each in calls}
    assert called & makers == {"matrix", "_streams", "look_up"}  # The last is the layer's namesake.
