"""The base of what a result holds: typed inside, and JSON at the edge."""

from pydantic import BaseModel, ConfigDict

from skindeep.core.folders import Json


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json")
