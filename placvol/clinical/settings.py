"""The `[clinical]` section of a preset."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from placvol.settings import Settings

# TOML lets a code be written as -99 or as "-99".
Code = Annotated[str, BeforeValidator(lambda code: str(code) if type(code) in (int, float) else code)]
GaUnit = Literal["days", "weeks", "weeks.days"]


class TableSettings(Settings):
    """How one table is written."""

    columns: dict[str, str] = Field(
        default={}, description='The column map, from our name to your header: `id = "Study number"`.'
    )
    missing: tuple[Code, ...] = Field(
        default=(), description="Codes for a missing value in every column but the IDs, such as -99."
    )
    codes: dict[str, dict[str, Code]] = Field(
        default={},
        description='What a column\'s codes mean: `sex = {1 = "male", 2 = "female", 9 = ""}`. "" is missing.',
    )
    limits: dict[str, tuple[float, float]] = Field(
        default={}, description="The lowest and highest plausible value of a column: `parity = [0, 12]`."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Needed where a column has only values like 3,250."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="The order in a date such as 01/02/2024."
    )
    encoding: str = Field(default="utf-8-sig", description='The encoding of a text file, such as "cp1252".')
    sheet: str | None = Field(default=None, description="The sheet of a workbook, where several could be it.")
    value_labels: bool = Field(
        default=True, description="Read the value labels of SPSS and Stata in place of their numbers."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError as error:
            raise ValueError(f'"{encoding}" is no text encoding; try "cp1252" or "utf-16"') from error
        return encoding

    @field_validator("limits")
    @classmethod
    def _ascending(cls, limits: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        if any(low > high for low, high in limits.values()):
            raise ValueError("write the lowest value first")
        return limits


class ClinicalSettings(TableSettings):
    """How the clinical table is written, and how GA and SGA follow from it."""

    ga_from: Literal["auto", "recorded", "dates", "crl"] = Field(
        default="auto", description="The source of GA at the scan; auto takes the first that the table has."
    )
    ga_unit: GaUnit | None = Field(
        default=None,
        description="What 12.3 means in `ga` or `ga_weeks`: decimal weeks, or weeks.days (12+3).",
    )
    birth_ga_unit: GaUnit | None = Field(default=None, description="The same for GA at birth.")
    whole_weeks_add_days: int = Field(
        default=0, ge=0, le=6, description="Days added to a GA column that holds only completed weeks."
    )
    dating: Literal["intergrowth", "robinson_fleming"] = Field(
        default="intergrowth", description="The formula that turns CRL into GA."
    )
    weight_unit: Literal["g", "kg", "lb", "oz"] = Field(default="g", description="The unit of the birth weight column.")
    sga_from: Literal["auto", "flag", "centile", "birthweight", "none"] = Field(
        default="auto", description="The source of SGA; auto takes the first that the table has."
    )
    sga_standard: Literal["intergrowth", "fmf", "hadlock", "hadlock_abstract"] = Field(
        default="intergrowth", description="The standard that turns birth weight into a centile."
    )
    sga_centile: Literal[10, 5, 3] = Field(default=10, description="SGA is a birth weight below this centile.")
    term_only: bool = Field(default=False, description="Give no outcome to births before 37+0 weeks.")
    ignore_events: tuple[str, ...] = Field(
        default=(), description="REDCap events or repeating instruments whose rows are left out."
    )
    volumes: TableSettings = Field(
        default=TableSettings(), description="How the volumes table is written; it inherits nothing."
    )
    comparison: TableSettings | None = Field(
        default=None, description="How the table of `--compare` is written, if not as under `volumes`."
    )


DEFAULTS = ClinicalSettings()
