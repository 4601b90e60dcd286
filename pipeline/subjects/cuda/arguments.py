"""A launch's `args` and `constants`, from YAML to data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pipeline.config.expressions import Address, evaluate, rejoin, whole_number, whole_numbers
from pipeline.config.names import Names
from pipeline.device.launch import Argument, Contents, Pointer, PointerArray, Ref, Scalar, Stream, Struct, TensorMap
from pipeline.errors import ConfigError, suggestion
from pipeline.tensor.dtypes import DTYPES, dtype
from pipeline.tensor.spec import TensorSpec

_FORMS = ("pointer", "pointers", "struct", "ref", "tensor_map")
_TENSOR_MAP_KEYS = ("tensor_map", "box", "extent", "stride_bytes", "swizzle", "l2_promotion", "offset_bytes", "dtype")


@dataclass(frozen=True)
class ArgumentPlanner:
    names: Names  # with an Address for each tensor
    specs: Mapping[str, TensorSpec]
    has_stream: bool = False

    @classmethod
    def create(cls, names: Names, specs: Mapping[str, TensorSpec]) -> "ArgumentPlanner":
        return cls({**names, **{name: Address(name) for name in specs}}, specs)

    def with_stream(self) -> "ArgumentPlanner":
        """For a launcher. A name of the user's own comes first."""
        return replace(self, has_stream="stream" not in self.names)

    def arguments(self, items: list[Any], key: str) -> tuple[Argument, ...]:
        return tuple(self._argument(item, f"{key}[{index}]") for index, item in enumerate(rejoin(items)))

    def constant(self, item: Any, key: str) -> Argument:
        """A bare tensor gives a symbol its elements, where it would give a parameter its address."""
        return Contents(item) if isinstance(item, str) and item in self.specs else self._typed(item, key)

    def _argument(self, item: Any, key: str) -> Argument:
        if isinstance(item, Mapping):
            return self._form(item, key)
        if isinstance(item, list):
            raise ConfigError(f"{key}: a list can mean two things. Write {{pointers: [...]}} or {{struct: [...]}}.")
        if item == "stream" and self.has_stream:
            return Stream()
        value = evaluate(item, self.names, key)
        if value is None or isinstance(value, Address):
            return self._pointer(item, key)
        return self._scalar(item, None, key)

    def _typed(self, item: Any, key: str) -> Argument:
        """For a value whose C++ type the signature does not tell."""
        argument = self._argument(item, key)
        if isinstance(argument, Scalar) and argument.dtype is None:
            example = "s32" if isinstance(argument.value, int) else "f32"
            raise ConfigError(f"{key}: this value needs its type. Write it as {{{example}: {item}}}.")
        return argument

    def _form(self, item: Mapping[str, Any], key: str) -> Argument:
        if "tensor_map" in item:
            return self._tensor_map(item, key)
        if len(item) != 1:
            raise ConfigError(
                f"{key}: this has {len(item)} keys. Give one: {', '.join(_FORMS)}, or a type such as f32. "
                "Quote an expression that has a comma."
            )
        ((form, body),) = item.items()
        key = f"{key}.{form}"
        if form == "pointer":
            return self._pointer(body, key)
        if form == "pointers":
            return PointerArray(tuple(self._pointer(*member) for member in _members(body, key)))
        if form == "struct" and body in ([], {}):  # a tag, such as std::true_type or a static layout of CuTe
            return Struct(())
        if form == "struct":
            return Struct(tuple(self._typed(*member) for member in _members(body, key)))
        if form == "ref":
            return Ref(self._tensor(body, key))
        try:
            type_name = dtype(str(form)).name
        except ConfigError:
            raise ConfigError(f"{key}: no such form. {suggestion(str(form), (*_FORMS, *DTYPES))}") from None
        if isinstance(body, list):
            return Struct(tuple(self._scalar(value, type_name, at) for value, at in _members(body, key)))
        return self._scalar(body, type_name, key)

    def _scalar(self, item: Any, type_name: str | None, key: str) -> Scalar:
        value = evaluate(item, self.names, key)
        if not isinstance(value, int | float | complex):
            raise ConfigError(f"{key}: `{item}` is {value!r}, which is not a number. Give a number or an expression.")
        return Scalar(value, type_name)

    def _pointer(self, item: Any, key: str) -> Pointer:
        address = evaluate(item, self.names, key)
        if address is None:
            return Pointer(None)
        if not isinstance(address, Address):
            raise ConfigError(f"{key}: `{item}` is not a pointer. Give a tensor's name, `name + offset`, or null.")
        spec = self.specs[address.tensor]
        if not 0 <= address.offset <= spec.capacity:
            raise ConfigError(
                f"{key}: element {address.offset} is outside {spec.name}. Use an offset from 0 to {spec.capacity}."
            )
        if address.offset * spec.dtype.bits % 8:
            raise ConfigError(
                f"{key}: element {address.offset} of {spec.name} starts inside a byte. "
                f"Use a multiple of {8 // spec.dtype.bits}."
            )
        return Pointer(address.tensor, address.offset)

    def _tensor(self, name: Any, key: str) -> str:
        if not isinstance(name, str) or name not in self.specs:
            raise ConfigError(f"{key}: there is no tensor `{name}`. {suggestion(str(name), self.specs)}")
        return name

    def _tensor_map(self, item: Mapping[str, Any], key: str) -> TensorMap:
        for field in item:
            if field not in _TENSOR_MAP_KEYS:
                raise ConfigError(f"{key}.{field}: no such key. {suggestion(str(field), _TENSOR_MAP_KEYS)}")
        tensor = self._tensor(item["tensor_map"], f"{key}.tensor_map")
        if "box" not in item:
            raise ConfigError(f"{key}.box: this is missing. Give the size of one copy on each axis, fastest first.")
        if ("extent" in item) != ("stride_bytes" in item):
            raise ConfigError(f"{key}: extent and stride_bytes go together. Give both, or neither.")
        settings: dict[str, Any] = {
            field: (whole_numbers if field in ("box", "extent", "stride_bytes") else whole_number)(
                value, self.names, f"{key}.{field}"
            )
            for field, value in item.items()
            if field not in ("tensor_map", "dtype")
        }
        for field, choices in (("swizzle", (0, 32, 64, 128)), ("l2_promotion", (0, 64, 128, 256))):
            if settings.get(field, 0) not in choices:
                raise ConfigError(f"{key}.{field}: TMA has no {settings[field]}-byte setting. Use one of {choices}.")
        if "dtype" in item:
            settings["dtype"] = dtype(str(item["dtype"]), f"{key}.dtype").name
        rank = len(settings.get("extent", self.specs[tensor].shape))
        for field, length in (("box", rank), ("stride_bytes", rank - 1)):
            if field in settings and len(settings[field]) != length:
                raise ConfigError(f"{key}.{field}: the map has {rank} axes. Give {length} numbers, fastest axis first.")
        return TensorMap(tensor, **settings)


def _members(body: Any, key: str) -> list[tuple[Any, str]]:
    """The items of a list, or the values of a mapping whose keys only label them, each with its config key."""
    if isinstance(body, Mapping) and body:
        return [(value, f"{key}.{label}") for label, value in body.items()]
    if isinstance(body, list) and body:
        return [(value, f"{key}[{index}]") for index, value in enumerate(rejoin(body))]
    raise ConfigError(f"{key}: `{body}` has no members. Give a list of them, in order.")
