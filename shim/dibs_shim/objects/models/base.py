"""What all API objects have, and how they are decoded."""

from datetime import datetime
from functools import cache
from typing import Any, Self, TypeVar

import msgspec
from msgspec import field

from dibs_shim.objects.quantity import Quantity

Quantities = dict[str, Quantity]
_Read = TypeVar("_Read")


class Misfit(ValueError):
    """The message names the first field of `data` that does not fit the `model`."""

    def __init__(self, cause: Exception, model: type["Model"], data: object) -> None:
        what, _, where = str(cause).partition(" - at `$.")
        super().__init__(f"{where.removesuffix('`')}: {what}" if where else what)
        self.model, self.data = model, data


class Model(msgspec.Struct, rename="camel", gc=False):
    """What is decoded has no circle of references, so the collector need not look at it."""

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        """Raises `Misfit`, also for what is no JSON."""
        try:
            return decoder(cls).decode(text)  # type: ignore[no-any-return]
        except (ValueError, RecursionError) as error:
            raise Misfit(error, cls, text) from None

    @classmethod
    def from_data(cls, data: object) -> Self:
        """Raises `Misfit`."""
        try:
            return converted(data, cls)
        except msgspec.ValidationError as error:
            raise Misfit(error, cls, data) from None

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(
            self, enc_hook=lambda typed: typed.model_dump(by_alias=True)
        )
        return data


@cache
def decoder(model: type[Model]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model, strict=False, dec_hook=_typeable)


def converted(data: object, kind: type[_Read]) -> _Read:
    return msgspec.convert(data, kind, strict=False, dec_hook=_typeable)


def _typeable(model: Any, data: object) -> object:
    """Selectors are pydantic's models, since people type them too."""
    return model.model_validate(data)


class Owner(Model):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(Model):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()

    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0


class ApiObject(Model):
    metadata: Metadata = field(default_factory=Metadata)
