"""The undocumented APIs of Spark and Numba are each used in one module, which has its own tests."""

import ast
import re

from tests.support.manual import REPOSITORY_ROOT

PACKAGE_DIRECTORY = REPOSITORY_ROOT / "armspark"
ADAPTER_PATHS = {PACKAGE_DIRECTORY / "engine/spark/internals.py", PACKAGE_DIRECTORY / "kernels/jit.py"}
MLLIB_SUBCLASS_NAMES = {"_dummy", "_set", "_setDefault", "_copyValues", "_resetUid", "_input_kwargs"}
NAMED_TUPLE_NAMES = {"_fields", "_make", "_replace"}
ARGPARSE_TYPE_NAMES = {"_SubParsersAction"}  # the return type of add_subparsers has no public name
ALLOWED_NAMES = MLLIB_SUBCLASS_NAMES | NAMED_TUPLE_NAMES | ARGPARSE_TYPE_NAMES
INTERNAL_MODULE_PATTERN = re.compile(r"pyspark\.(sql\.pandas|java_gateway|sql\.connect)|numba\.core|llvmlite")


def read_non_adapter_sources():
    return {path: path.read_text() for path in PACKAGE_DIRECTORY.rglob("*.py") if path not in ADAPTER_PATHS}


def iter_defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def test_non_adapter_modules_use_no_private_library_attribute():
    trees_by_path = {path: ast.parse(source) for path, source in read_non_adapter_sources().items()}
    defined_names = {name for tree in trees_by_path.values() for name in iter_defined_names(tree)}

    for path, tree in trees_by_path.items():
        attribute_names = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        private_names = {name for name in attribute_names if re.match(r"_[^_]", name)}
        assert private_names - defined_names - ALLOWED_NAMES == set(), path


def test_non_adapter_modules_use_no_internal_library_module():
    for path, source in read_non_adapter_sources().items():
        assert not INTERNAL_MODULE_PATTERN.search(source), path
