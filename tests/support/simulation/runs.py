"""One ansible-playbook process: the real modules, called in the order of the playbooks and roles."""

import functools
import importlib
import json

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import credentials
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import budget
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.plan_report import document

from tests.support.plans import HEADING
from tests.support.simulation import workloads
from tests.support.simulation.wire import Killed, current_run

MOST_WAITS = 100
# The modules of the playbooks that have no plan.
UNPLANNED = ("quarantine", "diagnose", "fleet_repair", "node_repair", "fleet_acceptance", "node_acceptance")
ACCEPTANCE = {"builtin": True, "purpose": "acceptance", "drain": "gpu"}
REPAIR = {"builtin": True, "purpose": "repair"}


@functools.cache
def _entry(name):
    """A module's arguments, and the function that does its work."""
    module = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{name}").MODULE
    return module.arguments, module.work


class Run:
    """One run of a playbook. It is killed just before its write number `kill_at`.

    `settings` are the gpufleet_* variables without their prefix.
    """

    def __init__(self, cluster, name, settings, check_mode=False, kill_at=None):
        self.cluster, self.settings, self.check_mode, self.kill_at = cluster, settings, check_mode, kill_at
        self.identity = {"id": name, "started": cluster.clock.now()}
        self.is_alive, self.was_killed = True, False
        # Each task's module and result.
        self.results = []
        # In accept and repair, the last result of each node.
        self.turns = {}
        self._writes = 0
        # What the actions remember in check mode.
        self._predicted, self._pod_changes, self._journal = {}, {}, []

    def __repr__(self):
        return self.identity["id"]

    @property
    def writes(self):
        return [write for write in self.cluster.writes if write.run is self]

    @property
    def changed(self):
        return any(result.get("changed") for __, result in self.results)

    @property
    def warnings(self):
        return [warning for __, result in self.results for warning in result.get("warnings", [])]

    def kill(self):
        self.is_alive, self.was_killed = False, True

    def end(self):
        """Its slots are no longer renewed."""
        self.is_alive = False

    def check_alive(self):
        if self.was_killed:
            raise Killed

    def count_write(self):
        self._writes += 1
        if self._writes == self.kill_at:
            self.kill()
        self.check_alive()

    def module(self, module_name, /, **arguments):
        """The result, with Ansible's defaults and conversions of the arguments. A failure raises FleetError."""
        spec, work = _entry(module_name)
        implied = {"kubeconfig": str(self.cluster.kubeconfig), "settings": self.settings, "run": self.identity}
        spec = {**credentials.ARGUMENTS, **spec}
        given = {**{key: value for key, value in implied.items() if key in spec}, **arguments}
        given["settings"] = {**self.settings, **(arguments.get("settings") or {})}
        checked = ArgumentSpecValidator(spec).validate(
            {key: value for key, value in given.items() if key in spec or key != "settings"}
        )
        assert not checked.error_messages, checked.error_messages
        token = current_run.set(self)
        try:
            result = {"changed": False, **json.loads(json.dumps(work(checked.validated_parameters, self.check_mode)))}
        except FleetError as error:
            self._journal.append(document.record_of(module_name, error.returned()))
            raise
        finally:
            current_run.reset(token)
            self.cluster.settle_if_written()
        if self.check_mode and module_name not in UNPLANNED:
            self._note_for_plan(module_name, result)
        result.pop("predictions", None)
        self.results.append((module_name, result))
        return result

    def _note_for_plan(self, module_name, result):
        """So every test of check mode also tests that a module describes a change exactly when it reports one."""
        record = document.record_of(module_name, result)
        kinds = [found["kind"] for found in record["predictions"] if found["type"] == "change"]
        assert document.UNDESCRIBED not in kinds, f"{module_name} predicts a change, and does not describe it"
        # Whether a pending node changes is for its maintenance to report.
        own = [found for found in record["predictions"] if found["type"] == "change" and not found.get("needs_turn")]
        assert result["changed"] or not own or "changes" in result, f"{module_name} describes a change, and has none"
        self._journal.append(record)

    def plan(self, **heading):
        """In check mode, plan.json of the tasks so far."""
        return document.build({**HEADING, **heading}, self._journal, has_ended=True)

    def step(self, node, state, **arguments):
        """One task of node_maintenance."""
        run = {**self.identity, "predicted": self._predicted, **self._pod_changes}
        result = self.module("node_maintenance", name=node, state=state, run=run, **arguments)
        if self.check_mode and (state, result["outcome"]) in (("claimed", "go"), ("failed", "failed")):
            self._predicted[node] = result["outcome"]
        if state == "claimed" and result["outcome"] == "go" and not self.check_mode:
            self.cluster.wire.keep_renewing(budget.Run(**self.identity), node, lambda: self.is_alive)
        return result

    def _claim(self, step):
        for __ in range(MOST_WAITS):
            claimed = step("claimed", timeout=10)
            if claimed["outcome"] != "waiting":
                return claimed
        raise AssertionError(f"{self} waits for ever: {claimed['msg']}")

    def _change(self, node, step, drained, tasks, reboot):
        if not drained["change_done"]:
            if step("paused")["outcome"] == "go" and tasks:
                tasks(node)
            if reboot:
                step("drained", drain="all")
                step("rebooted")
        step("verified")
        return step("released")

    def maintain_node(self, node, tasks=None, reboot=False, undo=None, claimed=None, **options):
        """As the role maintenance. `tasks` and `undo` are functions of the node's name, and fail with FleetError."""

        def step(state, **more):
            return self.step(node, state, **{**options, **more})

        try:
            try:
                last = self._claim(step)
            finally:
                if claimed is not None:
                    claimed.add(node)
            if last["outcome"] == "go":
                last = step("drained")
            if last["outcome"] == "go":
                last = self._change(node, step, last, tasks, reboot)
            return last
        except FleetError as error:
            cause = str(error).rstrip(".")
            if undo and not error.returned().get("keep_change"):
                cause = self._undo(node, step, undo, cause)
            stopped = step("failed", failure=cause)
            return {**stopped, "msg": f"{cause}. {stopped['msg']}"} if stopped["outcome"] == "failed" else stopped

    def _undo(self, node, step, undo, cause):
        try:
            if step("reverting", failure=cause)["outcome"] == "go":
                undo(node)
        except FleetError as error:
            return f"{cause}. The rollback failed too: {error}"
        return cause

    def roll_out(self, order, forks=1, options_of=lambda node: {}, **options):
        """Each node's last result, by name. With several forks, a node claims after the one before it."""
        waiting, claimed, outcomes = list(order), set(), {}

        def fork():
            while waiting:
                node = waiting.pop(0)
                while not claimed.issuperset(order[: order.index(node)]):
                    self.check_alive()
                    self.cluster.clock.sleep(1)
                outcomes[node] = self.maintain_node(node, claimed=claimed, **{**options, **options_of(node)})

        if forks == 1:
            fork()
        else:
            self.cluster.clock.together(*[fork] * forks)
        if order:
            self.module("node_maintenance", state="finished")
        return outcomes

    def maintain(self, nodes=None, reason="maintenance", drain="all", **options):
        """The playbook maintain. The options are those of roll_out, maintain_node and node_maintenance."""
        plan = self.module("maintenance_info", nodes=nodes, reason=reason, drain=drain)
        return self.roll_out(plan["order"], reason=reason, drain=drain, **options)

    def _mark(self, pool, only_nodes, **more):
        arguments = {
            "name": pool["name"],
            "selector": pool["selector"],
            "take_over": pool["take_over"],
            **pool["marks"],
        }
        return self.module("node_pool", **arguments, **({"only_nodes": only_nodes} if only_nodes else {}), **more)

    def _apply(self, app, plan):
        definitions = workloads.daemon_sets(app, plan)
        self.module("manifests", scope=workloads.SCOPES[app], definitions=definitions, prune=False, wait=False)

    def _prepare(self):
        """The roles fleet, node_pools and node_agent. Returns the plan, and each pool's deferred taints."""
        plan = self.module("fleet_info")
        self.module("manifests", scope="gpufleet.record", prune=False, definitions=workloads.record(plan))
        pools = [pool for pool in plan["pools"] if pool["marks"] is not None]
        marked = [
            self._mark(pool, plan["only_nodes"], other_selectors=[other["selector"] for other in pools])
            for pool in pools
        ]
        self._apply("node-agent", plan)
        return plan, [result["deferred_taints"] for result in marked]

    def site(self):
        """The playbook's marks, agents, plugins and exporters. Returns the plan."""
        plan, __ = self._prepare()
        self._apply("device-plugin", plan)
        most = plan["upgrade"]["max_unavailable"]
        self.module(
            "device_plugin_pods", pools=plan["pools"], max_unavailable=most, wait_timeout=plan["rollout_timeout"]
        )
        self._apply("gpu-exporter", plan)
        return plan

    def upgrade(self, **options):
        """The playbook, for the marks that wait for it."""
        plan, deferred_taints = self._prepare()
        relabelled = self.module("fleet_marks", pools=plan["pools"])
        if self.check_mode:
            self._pod_changes = {key: relabelled[key] for key in ("ended_pods", "started_pods")}
        planned = self.module(
            "upgrade_info", pools=plan["pools"], deferred_taints=deferred_taints, marked=relabelled["finished_nodes"]
        )

        def steps_of(node):
            return planned["steps"].get(node, planned["default_steps"])

        def mark(node):
            if pool := steps_of(node)["taints"]:
                self.module("node_pool", **pool, only_nodes=[node], evict=True)

        own = {"reason": "upgrade", "builtin": True}
        pending = {"nodes": planned["nodes"], "drain_all": planned["drain_all"], **self._pod_changes}
        order = self.module("maintenance_info", drain="gpu", **pending, **own)["order"]
        options = {"revision": plan["revision"], "tasks": mark, **own, **options}
        return self.roll_out(order, options_of=lambda node: {"drain": steps_of(node)["drain"]}, **options)

    def _accept_node(self, node):
        """As the role acceptance."""

        def step(state, **more):
            return self.step(node, state, **ACCEPTANCE, **more)

        try:
            last = self._claim(step)
            if last["outcome"] == "go":
                last = step("drained")
            return self.module("node_acceptance", name=node) if last["outcome"] == "go" else last
        except FleetError as error:
            return step("failed", failure=str(error))

    def accept(self):
        """The playbook. Returns the result of its report."""
        turns, examinations = self.turns, {}

        def give_turns(nodes):
            for node in nodes:
                turns[node] = self._accept_node(node)
                if "examination" in turns[node]:
                    examinations[node] = turns[node].pop("examination")

        def sum_up(step):
            return self.module("fleet_acceptance", step=step, turns=turns, examinations=list(examinations.values()))

        give_turns(self.module("maintenance_info", **ACCEPTANCE)["order"])
        give_turns(sum_up("review")["suspects"])
        return sum_up("report")

    def diagnose(self):
        return self.module("diagnose")

    def quarantine(self):
        return self.module("quarantine")["nodes"]

    def _repair_node(self, node, plan, tests):
        """As the role repair."""

        def step(state, **more):
            return self.step(node, state, **REPAIR, drain="all" if node in plan["drain_all"] else "gpu", **more)

        try:
            last, evicted = self._claim(step), []
            if last["outcome"] == "go":
                last = step("drained")
                evicted = last.get("evicted", [])
            if last["outcome"] == "go":
                last = self.module("node_repair", name=node, planned=plan["entries"][node]["action"])
            if last.get("test"):
                tests[node] = self.module("node_acceptance", name=node, purpose="repair")
            return {"evicted": evicted, **last}
        except FleetError as error:
            cause = str(error).rstrip(".")
            return {"outcome": "failed", "msg": f"{cause}. {step('failed', failure=cause)['msg']}"}

    def repair(self):
        """The playbook, but for accept.json. Returns its summary."""
        plan, tests = self.module("fleet_repair", step="plan"), {}
        nodes = {"nodes": plan["nodes"], "drain": "gpu", "drain_all": plan["drain_all"]}
        order = self.module("maintenance_info", **REPAIR, **nodes)["order"]
        self.turns = {node: self._repair_node(node, plan, tests) for node in order}
        known = {"entries": plan["entries"], "turns": self.turns}
        arrived = self.module("fleet_repair", step="arrivals", **known)
        tests |= {node: self._accept_node(node) for node in arrived["nodes"]}
        return self.module("fleet_repair", step="report", **known, arrivals=arrived["arrivals"], tests=tests)["summary"]

    def teardown(self):
        return self.module("teardown")
