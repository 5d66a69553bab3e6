from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of `config.toml`. An unknown key is a mistake worth reporting."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
