"""Built-ins by name, such as `learner=thompson`."""

import dataclasses
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from dbtorch.config.options import checked_options
from dbtorch.errors import DbtorchError, suggest

T = TypeVar("T")


class Registry(Generic[T]):
    """Factories by name. Each is given as `module:attribute`, and imported on first use."""

    def __init__(self, kind: str, paths: Mapping[str, str]) -> None:
        self.kind = kind
        self.paths = paths

    def factory(self, name: str) -> Callable[..., T]:
        if not isinstance(name, str) or name not in self.paths:
            raise DbtorchError(f"Unknown {self.kind} {name!r}. {suggest(str(name), self.paths)}")
        return pkgutil.resolve_name(self.paths[name])

    def make(self, choice: str | Mapping[str, Any]) -> T:
        """Build from a name, or from a mapping of `name` and options."""
        options = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
        factory = self.factory(options.pop("name", ""))
        try:
            return factory(**checked_options(factory, options, f"{self.kind}."))
        except MemoryError as error:
            raise DbtorchError(
                f"This {self.kind} is too large: {error}. Make it smaller."
            ) from None

    def name_of(self, instance: object) -> str | None:
        """The name of a built-in class's instance. None for a user's own."""
        path = f"{type(instance).__module__}:{type(instance).__qualname__}"
        return next((name for name, known in self.paths.items() if known == path), None)

    def describe(self, instance: Any) -> dict[str, Any]:
        """The mapping that `make` would build this built-in dataclass from."""
        fields = dataclasses.fields(instance)
        options = {field.name: getattr(instance, field.name) for field in fields}
        return {"name": self.name_of(instance), **options}
