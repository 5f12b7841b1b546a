"""From study files to a checked ``Study``, or to one message that names the file, the setting and the mend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from bvcore.errors import BvcoreError
from bvcore.study.schema import Study

DEFAULT_STUDY = Path("config/config.yaml")
MAX_FILE_BYTES = 1_000_000


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the schema to read. YAML's own guesses turn 010 into 8, and a name "no" into False."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        letter: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for letter, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BvcoreError(f"{path}: a study file may hold up to {MAX_FILE_BYTES:,} bytes. Is this the right file?")
        text = path.read_text(encoding="utf-8-sig")
        content = yaml.load(text.expandtabs().replace("\N{NO-BREAK SPACE}", " "), _TextLoader)
    except OSError as error:
        raise BvcoreError(f"{path}: {error.strerror}. Name the study file with --configfile.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        mend = "Indent with spaces, not tabs." if "\t" in text else "Mend the YAML there."
        raise BvcoreError(f"{path}, line {line}: {error.problem}. {mend}") from None
    except (UnicodeDecodeError, yaml.YAMLError):
        raise BvcoreError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict):
        raise BvcoreError(f"{path}: a study file needs an `experiments:` section.")
    return content


def _merged(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    # Leave out list positions, and the labels that pydantic gives to the branches of a union.
    setting = ".".join(part for part in first["loc"] if isinstance(part, str) and "[" not in part)
    if first["type"] == "value_error":
        problem = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        problem = "this setting is required. Add it."
    elif first["type"] in ("model_type", "dict_type"):
        problem = "this takes `name: value` settings, indented beneath it."
    else:
        problem = f"{first['msg'].replace('Input should', 'it should')}, not {first['input']!r}."
    return f"{setting}: {problem}" if setting else problem


def read_study(paths: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Study:
    """Read study files, with later ones and then ``overrides`` laid over earlier ones, as Snakemake does."""
    content: dict[str, Any] = {}
    for layer in (*map(_read_yaml, paths), overrides or {}):
        content = _merged(content, layer)
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        where = ", ".join(map(str, paths)) + (" with --config" if overrides else "")
        raise BvcoreError(f"{where}: {_explain(error)}") from None
