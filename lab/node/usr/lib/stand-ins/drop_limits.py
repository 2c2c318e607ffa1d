"""Take the CPU and memory limits out of a container's config.json. Takes runc's arguments."""

import json
import sys
from pathlib import Path


def main(arguments: list[str]) -> None:
    path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    linux = config["linux"]
    linux["resources"] = {"devices": linux.get("resources", {}).get("devices", [])}
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    main(sys.argv)
