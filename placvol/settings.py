"""The base of every section of a preset."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    """Frozen, so that it can go to workers; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Each problem as `key: what is wrong`."""
    problems = [
        f"{'.'.join(map(str, problem['loc'])) or 'content'}: "
        + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()
    ]
    return "; ".join(problems)
