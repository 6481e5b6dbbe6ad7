"""Registers ginc's names with the real gin-config, from the reference page that its table makes."""

import ast
import re

import gin
from harness import ROOT


def split(text, separator, maxsplit, index):
    pieces = text.split(separator, maxsplit)
    return pieces if index is None else pieces[index]


HELPERS = {
    "sum_fn": lambda var1, var2: var1 + var2,
    "product_fn": lambda var1, var2: var1 * var2,
    "bool_fn": lambda var1: bool(var1),
    "string_split_fn": split,
}


def read_table():
    """Each name's parameters, with their defaults as gin text, or None if they are required."""
    sections = (ROOT / "docs/reference.md").read_text().split("\n## ")[1:]
    row = re.compile(r"^\| `(\w+)` \| (?:`(.*?)`|required) \|", re.MULTILINE)
    return {section.split()[0]: {m[1]: m[2] for m in row.finditer(section)} for section in sections}


def register(name, parameters):
    def literal(default):
        is_plain = default and not default.startswith("@")
        return repr(ast.literal_eval(default)) if is_plain else "gin.REQUIRED"

    signature = ", ".join(f"{key}={literal(default)}" for key, default in parameters.items())
    body = HELPERS.get(name, lambda **arguments: {"@": name, **arguments})
    namespace = {"gin": gin, "body": body}
    exec(f"def {name}({signature}): return body(**locals())", namespace)
    return gin.configurable(name, module="ginc")(namespace[name])


TABLE = read_table()
STUBS = {
    name: register(name, parameters)
    for name, parameters in TABLE.items()
    if name not in ("macro", "singleton")
}
