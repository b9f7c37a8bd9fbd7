"""The base of every section of a preset."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen, so that it can go to workers; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
