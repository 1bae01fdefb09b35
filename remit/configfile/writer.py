"""Writes a configuration as YAML that loads back to the same thing."""

import json
from typing import Any

import yaml

from remit.configfile.scalars import JSON_NUMBER, VARIABLE

SHORT_CHARACTERS = 70


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.Node:
        literal = VARIABLE.sub(lambda found: f"${found[0]}", text)
        style = "|" if "\n" in text else '"' if JSON_NUMBER.match(text) else None
        # YAML reads these as line ends, or as words, unless they are quoted and escaped.
        if text.lower() in ("true", "false") or set(text) & set("\x85\u2028\u2029"):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", literal, style)

    def represent_short_on_one_line(self, data: list[Any] | dict[str, Any]) -> yaml.Node:
        values = data.values() if isinstance(data, dict) else data
        flat = not any(isinstance(v, list | dict) or "\n" in str(v) for v in values)
        flow = flat and len(json.dumps(data)) <= SHORT_CHARACTERS
        if isinstance(data, dict):
            return self.represent_mapping("tag:yaml.org,2002:map", data, flow)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_short_on_one_line)
_Dumper.add_representer(dict, _Dumper.represent_short_on_one_line)


def dump(document: dict[str, Any]) -> str:
    sections = ({kind: section} for kind, section in document.items() if section)
    return "\n".join(
        yaml.dump(section, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
        for section in sections
    )
