"""What the stand-ins for runc share."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def run(edit: Callable[[dict[str, Any], str], None]) -> None:
    """Becomes runc. `edit` first gets the config.json and the id of a container that is being created."""
    arguments = sys.argv[1:]
    if "create" in arguments:
        path = Path(arguments[arguments.index("--bundle") + 1], "config.json")
        config = json.loads(path.read_text())
        edit(config, arguments[-1])
        path.write_text(json.dumps(config))
    os.execvp("runc", ["runc", *arguments])
