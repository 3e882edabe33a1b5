"""The kinds of value that a setting takes, and the spellings that each accepts."""

import re
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from slc.algos.ops import ACTIVATIONS
from slc.algos.overriding import by_role
from slc.errors import SettingsError, unknown

MAX_WIDTH, MAX_DEPTH = 8192, 32
DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_AMBIGUOUS = (
    "that is ambiguous, since countries use separators differently. Write one number, with none "
    "between thousands and a point before decimals, such as 12500 or 0.5"
)
_ACTIVATION_NAMES = {name.replace("_", ""): name for name in ACTIVATIONS} | {
    "swish": "silu",
    "linear": "identity",
}


def _number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("should be a number")
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str):
        text = re.sub(r"^(?:int|float)\((.*)\)$", r"\1", value.strip()).replace("−", "-")
        try:
            return int(text) if text.isdigit() else float(text)
        except ValueError:
            separated = re.fullmatch(r"[-+]?\d[\d.]*([,.'\s]\d+)+(e[-+]?\d+)?", text)
            raise ValueError(_AMBIGUOUS if separated else "should be a number") from None
    return value


def _whole(value: Any) -> Any:
    if isinstance(value, str) and DOTTED_THOUSANDS.fullmatch(value.strip()):
        raise ValueError(_AMBIGUOUS)
    return _number(value)


def _word(value: Any) -> Any:
    return re.sub("ise$", "ize", value.strip().lower()) if isinstance(value, str) else value


def _device(value: Any) -> str:
    name = str(value).strip().lower().replace("cuda", "gpu")
    if not re.fullmatch(r"cpu|gpu(:\d+)?", name):
        raise ValueError("should be 'cpu', 'gpu' or a numbered one such as 'gpu:1'")
    return name


def _widths(value: Any) -> Any:
    if isinstance(value, str):
        if re.search(r"\d[,\s]0\d", value):
            raise ValueError(_AMBIGUOUS)
        return value.strip("[]() ").replace(",", " ").split()
    return [value] if isinstance(value, int | np.integer) else value


def _numbers(value: Any) -> Any:
    if isinstance(value, str):
        if re.fullmatch(r"[-+]?\d+,\d+", value.strip()):
            raise ValueError(_AMBIGUOUS)
        return value.strip("[]() ").replace(",", " ").split()
    return np.ravel(np.asarray(value, object)).tolist()


def activation_name(value: Any) -> str:
    """Our name for an activation that is given as text, a class, an instance or a function."""
    if not isinstance(value, str):
        for argument, usual in (("negative_slope", 0.01), ("alpha", 1.0), ("beta", 1.0)):
            if getattr(value, argument, usual) not in (usual, 0.0):
                raise ValueError(f"an activation with its own {argument} needs a custom network")
        value = getattr(value, "__name__", type(value).__name__)
    name = value.strip().removesuffix("()").rpartition(".")[2].lower().replace("_", "")
    if name not in _ACTIVATION_NAMES:
        raise unknown("activation", value, ACTIVATIONS)
    return _ACTIVATION_NAMES[name]


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_whole)]
NonNegative = Annotated[Number, Field(ge=0)]
Positive = Annotated[Number, Field(gt=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[Whole, Field(ge=0)]
Size = Annotated[Whole, Field(ge=1)]
Word = BeforeValidator(_word)
Decay = Annotated[Literal["linear", "exponential", "constant"], Word]
Device = Annotated[str, BeforeValidator(_device)]

Vector = Annotated[tuple[Number, ...], Field(min_length=1), BeforeValidator(_numbers)]

_Role = Literal["actor", "critic"]
_Activation = Annotated[str, BeforeValidator(activation_name)]
_Widths = Annotated[
    tuple[Annotated[Size, Field(le=MAX_WIDTH)], ...],
    Field(min_length=1, max_length=MAX_DEPTH),
    BeforeValidator(_widths),
]
Widths = Annotated[dict[_Role, _Widths], BeforeValidator(partial(by_role, "hidden_sizes"))]
Activations = Annotated[dict[_Role, _Activation], BeforeValidator(partial(by_role, "activation"))]
OutputActivations = Annotated[
    dict[_Role, _Activation | None], BeforeValidator(partial(by_role, "output_activation"))
]


def storable(value: Any) -> bool:
    """Whether JSON holds this value whole (tuples aside, which come back as lists)."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and storable(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(storable, value))
    return value is None or isinstance(value, str | int | float)


def _plain_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    """The run must be able to make its plant again from what config.json holds."""
    plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in keywords.items()}
    for name, value in plain.items():
        if not storable(value):
            raise ValueError(
                f"{name} cannot be stored with the run. Use numbers, text, lists and dicts, or "
                "pass env as a function that applies it"
            )
    return plain


Keywords = Annotated[dict[str, Any], AfterValidator(_plain_keywords)]


def valid(name: str, value: Any, kind: Any) -> Any:
    """An argument as this type, or an error that names it."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise bad_value(name, value, error) from None


def bad_value(name: str, value: Any, error: ValidationError) -> SettingsError:
    problem = error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return SettingsError(f"Bad {name}={value!r:.200}: {problem.rstrip('.')}.")
