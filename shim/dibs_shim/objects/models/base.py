"""What all API objects have."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Quantities = dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]]


class Model(BaseModel):
    # Most models are only ever parts of others, and building each by itself would slow the start.
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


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
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[Owner, ...] = ()

    def controller(self) -> Owner | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    def created(self) -> float:
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0


class ApiObject(Model):
    metadata: Metadata = Field(default_factory=Metadata)
