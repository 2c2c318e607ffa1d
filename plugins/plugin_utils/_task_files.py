"""A user's file of tasks, loaded by Ansible's own parser and not run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ansible.errors import AnsibleError, AnsibleFileNotFound
from ansible.playbook.block import Block
from ansible.playbook.helpers import load_list_of_tasks
from ansible.playbook.role_include import IncludeRole
from ansible.playbook.task import Task
from ansible.playbook.task_include import TaskInclude
from ansible.plugins.loader import action_loader, module_loader
from ansible.template import Templar

# What import_role shares with include_role.
ROLE_ARGUMENTS = ("name", "role", "tasks_from", "vars_from", "defaults_from", "handlers_from", "rolespec_validate")


def _tasks(entries: Iterable[Any]) -> Iterator[Any]:
    for entry in entries:
        if isinstance(entry, Block):
            yield from _tasks([*entry.block, *entry.rescue, *entry.always])
        else:
            yield entry


class Reader:
    """Reads files as if they were included beside `task`. It runs in a worker, so the play stays as it is."""

    def __init__(self, task: Any, templar: Templar) -> None:
        self.task, self.templar = task, templar
        self.followed: set[str] = set()
        self.warnings: list[str] = []

    def read(self, path: str) -> int:
        """The number of tasks."""
        return self._import({"ansible.builtin.import_tasks": {"file": path}}, self.task)

    def _import(self, statement: dict[str, Any], beside: Any) -> int:
        loaded = load_list_of_tasks(
            [statement],
            play=self.task.get_play(),
            block=beside._parent,
            role=beside._role,
            variable_manager=self.task.get_variable_manager(),
            loader=self.task.get_loader(),
        )
        tasks = list(_tasks(loaded))
        for task in tasks:
            if isinstance(task, TaskInclude):
                self._follow(task)
            else:
                self._check_action(task)
        return len(tasks)

    def _check_action(self, task: Task) -> None:
        """Ansible looks up the module of `action` and `local_action` only when the task runs."""
        if self.templar.is_template(task.action):
            return
        if not any(
            loader.has_plugin(task.action, collection_list=task.collections)
            for loader in (module_loader, action_loader)
        ):
            raise AnsibleError(f"There is no module {task.action}.", obj=task.get_ds())

    def _as_import(self, include: Any) -> dict[str, Any]:
        if isinstance(include, IncludeRole):
            arguments = {key: value for key, value in include.args.items() if key in ROLE_ARGUMENTS}
            return {"ansible.builtin.import_role": arguments, "vars": include.vars}
        return {"ansible.builtin.import_tasks": {"file": include.args["_raw_params"]}, "vars": include.vars}

    def _follow(self, include: Any) -> None:
        """A dynamic include, unless a variable names its target."""
        statement = self._as_import(include)
        target = next(iter(statement.values()))
        if repr(target) in self.followed or self.templar.is_template(target):
            return
        self.followed.add(repr(target))
        try:
            self._import(statement, include)
        except AnsibleError as error:
            # It may never be reached, or an earlier task may write the file.
            if not include.when and not isinstance(error, AnsibleFileNotFound):
                raise
            self.warnings.append(f"The include at {include.get_path()} fails if it is reached as it is now: {error}")
