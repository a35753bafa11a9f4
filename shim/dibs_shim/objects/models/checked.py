"""The base of the models for text in annotations and conditions, which no API server has checked."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

CheckedQuantities = dict[str, Annotated[str, Field(coerce_numbers_to_str=True)]]


class Checked(BaseModel):
    # Most models are only ever parts of others, and building each by itself would slow the start.
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)
