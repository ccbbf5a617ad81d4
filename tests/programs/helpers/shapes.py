"""The shape of JSON: the path and the type of each value, without the values."""

TYPES = {dict: "object", list: "array", str: "string", int: "integer", float: "real",
         bool: "boolean", type(None): "null"}


def shape(value, path=""):
    """A set such as {".ports:array", ".ports[]:object", ".ports[].name:string"}."""
    found = {f"{path}:{TYPES[type(value)]}"} if path else set()
    if isinstance(value, dict):
        found.update(*(shape(each, f"{path}.{key}") for key, each in value.items()))
    elif isinstance(value, list):
        found.update(*(shape(each, f"{path}[]") for each in value))
    return found


def missing(old, new):
    """What the old shape has and the new one lacks. Any type will do for what was null."""
    return sorted(set(old) - new - {each.rpartition(":")[0] + ":null" for each in new})
