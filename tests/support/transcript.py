"""Running the commands of a page of the manual, and holding their output against what the page shows."""

import re
from dataclasses import dataclass

from tests.support import lab

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Step:
    commands: str
    shown: str = ""


def blocks(text):
    """Each fenced block, as its language and its content."""
    return BLOCK.findall(text)


def steps(text):
    """A block of text is the output of the commands before it."""
    found = []
    for language, content in blocks(text):
        if language == "sh":
            found.append(Step(content))
        if language == "text":
            found[-1] = Step(found[-1].commands, content)
    return found


def _pattern(line):
    """… stands for any text. Figures and the width of columns differ from run to run."""
    pattern = re.escape(" ".join(line.split())).replace("…", ".*")
    return re.sub(r"\b\d[\dTZ]*|(?<=\\-)\d[\dTZ]*", r"[\\dTZ]+", pattern)


def missing(shown, output):
    """The shown lines that the output lacks."""
    printed = [" ".join(line.split()) for line in output.splitlines()]
    return [line for line in shown.splitlines() if not any(re.fullmatch(_pattern(line), own) for own in printed)]


def shell(commands, folder, ok=True, **environment):
    """Each block has a new shell, which has the folder's virtual environment as the reader's still would."""
    script = f"if [ -d .venv ]; then . .venv/bin/activate; fi\n{commands}"
    return lab.run("bash", "-e", "-c", script, cwd=folder, env=environment, ok=ok).raw
