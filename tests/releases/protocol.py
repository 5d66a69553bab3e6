"""Finds what an OpenRPC document breaks of a released one."""

import json

from protocol.generate import openrpc

_STRUCTURE = {"title", "description", "properties", "required", "items", "additionalProperties", "enum", "const"}
_LOOSER = dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), min)
_LOOSER |= dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), max)


def breaks(released, present):
    return list(dict.fromkeys(_Comparison(released, present).documents()))


class _Comparison:
    """`inward` is true of what a client sends, which may get looser. What it receives may only get more fields."""

    def __init__(self, old, new):
        self._old, self._new = old, new

    def documents(self):
        old, new = self._old, self._new
        methods = {method["name"]: method for method in new["methods"]}
        for method in old["methods"]:
            yield from self._methods(method, methods.get(method["name"]))
        for name, data in old["x-events"].items():
            if name in new["x-events"]:
                yield from self._schemas(name, data, new["x-events"][name], inward=False)
            else:
                yield f"the event {name} is gone"
        options = {"$ref": "#/components/schemas/InitializationOptions"}
        yield from self._schemas("initialize", options, options, inward=True)

    def _methods(self, old, new):
        name = old["name"]
        if new is None:
            yield f"the method {name} is gone"
        elif (old["x-access"], "result" in old) != (new["x-access"], "result" in new):
            yield f"{name}: its access, or whether it is answered, has changed"
        else:
            inward = old["x-access"] != "daemon"
            # A method that gains a param may have to leave a type that it shared with others.
            params = (
                document["components"]["schemas"][openrpc.name_of(method["x-params"])]
                for document, method in ((self._old, old), (self._new, new))
            )
            yield from self._schemas(name, *params, inward=inward)
            if "result" in old:
                results = old["result"]["schema"], new["result"]["schema"]
                yield from self._schemas(f"{name} result", *results, inward=not inward)

    def _schemas(self, at, old, new, *, inward, is_open=False):
        if isinstance(old, bool) or isinstance(new, bool):
            yield from [f"{at}: which further fields it takes has changed"] * (old != new)
        elif old.get("default") != new.get("default"):
            yield f"{at}: its default has changed"
        elif "anyOf" in old or "anyOf" in new:
            yield from self._unions(at, *(each.get("anyOf") or [_bare(each)] for each in (old, new)), inward=inward)
            yield from _keywords(at, *(each if "anyOf" in each else {} for each in (old, new)), inward=inward)
        elif old.get("$ref") != new.get("$ref"):
            yield f"{at}: its type has changed"
        elif "$ref" in old:
            schemas = (each["components"]["schemas"][openrpc.name_of(old)] for each in (self._old, self._new))
            yield from self._schemas(at, *schemas, inward=inward)
        else:
            yield from _keywords(at, old, new, inward=inward)
            yield from _values(at, old, new, may_grow=inward or is_open)
            yield from self._fields(at, old, new, inward=inward)
            for key in {"items", "additionalProperties"} & (old.keys() | new.keys()):
                yield from self._schemas(f"{at}[]", old.get(key, True), new.get(key, True), inward=inward)

    def _unions(self, at, old, new, *, inward):
        is_open = {"type": "string"} in old
        unmatched = list(new)
        for choice in old:
            found = [list(self._schemas(at, choice, other, inward=inward, is_open=is_open)) for other in new]
            same = [index for index, other in enumerate(new) if _kind(other) == _kind(choice)]
            if not same:
                yield f"{at}: it can no longer be {_kind(choice)[0]}"
                continue
            best = min(same, key=lambda index: len(found[index]))
            unmatched = [other for other in unmatched if other is not new[best]]
            yield from found[best]
        has_catch_all = any(_kind(choice)[0] == "Unknown" for choice in old)
        for choice in () if inward else unmatched:
            if not (has_catch_all and "$ref" in choice):
                yield f"{at}: it can now be {_kind(choice)[0]}, which a client does not expect"

    def _fields(self, at, old, new, *, inward):
        for name, field in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self._schemas(f"{at}.{name}", field, new["properties"][name], inward=inward)
            else:
                yield f"{at}.{name} is gone"
        was, now = set(old.get("required", ())), set(new.get("required", ()))
        for name in sorted(now - was if inward else was - now):
            yield f"{at}.{name} {'is now required' if inward else 'may now be missing'}"


def _bare(schema):
    return {key: value for key, value in schema.items() if key != "default"}


def _kind(schema):
    name = openrpc.name_of(schema) if "$ref" in schema else schema.get("type", "anything")
    return name, "enum" in schema or "const" in schema


def _keywords(at, old, new, *, inward):
    for key in sorted((old.keys() | new.keys()) - _STRUCTURE - {"anyOf", "default"}):
        was, now = old.get(key), new.get(key)
        loosened = key in _LOOSER and was is not None and (now is None or _LOOSER[key](was, now) == now)
        if was != now and not (inward and loosened):
            yield f"{at}: its {key} has changed"


def _values(at, old, new, *, may_grow):
    was, now = ({*each.get("enum", [each.get("const")])} for each in (old, new))
    if not (was <= now if may_grow else was == now):
        yield f"{at}: its values have changed"


def _without_prose(node):
    if isinstance(node, list):
        return [_without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    prose = [key for key in ("title", "description", "summary") if isinstance(node.get(key), str)]
    return {key: _without_prose(value) for key, value in node.items() if key not in prose}


def record(folder):
    document = _without_prose(openrpc.document())
    (folder / "errors.txt").write_text("".join(f"{name}\n" for name in sorted(document.pop("x-errors"))))
    for method in document["methods"]:
        del method["params"]  # `x-params` says the same
    text = json.dumps(document, separators=(",", ":"))
    path = folder / "protocol.json"
    path.write_text(text.replace('{"name":"', '\n{"name":"').replace(':{"properties"', ':\n{"properties"') + "\n")
