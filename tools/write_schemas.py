"""Write the JSON Schemas under docs/schema from the model: `python tools/write_schemas.py`."""

import json
import sys
from pathlib import Path

import msgspec
from hangdoc.gate import Baseline
from hangdoc.model import FORMAT, Run


def main(folder: Path) -> None:
    for name, model in (("run", Run), ("baseline", Baseline)):
        schema = msgspec.json.schema(model)
        schema["$defs"][model.__name__]["properties"]["format"] = {"const": FORMAT}
        header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
        text = json.dumps(header | schema, indent=1) + "\n"
        (folder / f"{name}.schema.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "schema")
