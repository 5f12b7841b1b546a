"""Field types that accept values as people type them, and refuse the ambiguous ones."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from bvcore.errors import choices

T = TypeVar("T")
NAME_PATTERN = r"\w[\w.+-]{0,79}"
IMPORT_PATH_PATTERN = r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*"


def _as_list(value: Any) -> Any:
    # "2, 4" and "a,b" are lists. "2,500" and "0,1" stay whole, and are then refused as numbers.
    if isinstance(value, str):
        return re.split(r"\s*,\s+|,(?=[^\W\d])", value.strip())
    return value if isinstance(value, list | tuple) else [value]


def _distinct[Value](values: tuple[Value, ...]) -> tuple[Value, ...]:
    if not values:
        raise ValueError("the list is empty. Give at least one value.")
    seen = set()
    for value in values:
        if value in seen:
            raise ValueError(f"{value} is listed twice. Remove one.")
        seen.add(value)
    return values


def _number(value: Any) -> float | int:
    if isinstance(value, list):
        raise ValueError("this takes one number, not a list.")
    try:
        return int(str(value))
    except ValueError:
        try:
            return float(str(value)) + 0.0  # -0.0 would name other models than 0.0
        except ValueError:
            raise ValueError(f"{value!r} is not a number. Write it like 2500, 0.1 or 5e-4.") from None


def _count(value: Any) -> float | int:
    if re.fullmatch(r"\d{1,3}\.000", str(value)):
        raise ValueError(f"does {value} mean thousands? Write it without the point.")
    return _number(value)


def _name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError(
            f"{text!r} cannot name a file. Use up to 80 letters, digits and _ . + -, starting with a letter or digit."
        )
    return text


def known_spelling(text: Any, known: Iterable[str]) -> str:
    """The known name that ``text`` spells, whatever its case and punctuation: CIFAR-10 is cifar10."""
    if isinstance(text, list):
        raise ValueError("this takes one value, not a list. To compare several, give each an experiment of its own.")
    by_letters = {re.sub(r"[\s_-]", "", name): name for name in known}
    if name := by_letters.get(re.sub(r"[\s_-]", "", str(text)).lower()):
        return name
    raise ValueError(f"{text!r} is not known. {choices(str(text).lower(), by_letters.values())}")


def one_of(*known: str) -> BeforeValidator:
    return BeforeValidator(lambda text: known_spelling(text, known), json_schema_input_type=str)


Several = Annotated[tuple[T, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_count)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Name = Annotated[str, AfterValidator(_name)]
