"""What a node's agent and its exporter answer. A test breaks a machine by setting its fields."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support import evidence

GPU = "nvidia.com/gpu"
NO_BELONGINGS = {
    "cache": None,
    "holds": [],
    "settings": [],
    "layout": None,
    "layout_obstacle": None,
    "files": [],
    "edited": [],
}
# A GPU that has fallen off the bus takes no reset.
OFF_THE_BUS = 79
_pids = itertools.count(1000)


@dataclass
class Machine:
    name: str
    gpus: int = 2
    # The faults are on the first GPU. A reboot or a reset clears the XIDs, and not a failed remapping.
    xids: list[int] = field(default_factory=list)
    remap_failed: bool = False
    remap_pending: bool = False
    pcie_width: int = 16
    # By a GPU's index, any other readings that differ from a healthy one's.
    health: dict[int, dict] = field(default_factory=dict)
    nvml_error: str | None = None
    # The plugin withholds a GPU after an XID, and forgets that when it restarts.
    withheld: int = 0
    # A plugin that is a service on the node, and no pod.
    has_own_plugin: bool = False
    plugin_crashes: bool = False
    comes_back: bool = True
    # Under the load: each GPU's share of its usual speed, by its index, and those that compute wrongly.
    speeds: Callable[[int], float] = lambda index: 1
    wrong_gpus: set[int] = field(default_factory=set)
    boots: int = 0
    # Why the hypervisor or the driver refuses a reset, and how many were done.
    refuses_reset: str | None = None
    resets: int = 0
    processes: list[dict] = field(default_factory=list)
    # By the node program's action: an answer, an exception, or a function of the request.
    answers: dict = field(default_factory=dict)
    # Each action that was asked, with its request.
    asked: list[tuple[str, dict]] = field(default_factory=list)

    def raise_xid(self, code=119):
        self.xids.append(code)
        self.withheld = 1

    def start_process(self, name="python", pod_uid=None):
        process = {"pid": next(_pids), "name": name, "pod_uid": pod_uid}
        self.processes.append(process)
        return process

    def boot(self):
        self.boots += 1
        self.remap_pending = False
        self.xids, self.processes, self.withheld = [], [], 0

    def _uuid(self, index):
        return f"GPU-{self.name}-{index}"

    def uuids(self):
        return list(map(self._uuid, range(self.gpus)))

    def _gpu(self, index):
        is_first = index == 0
        return {
            "index": index,
            "uuid": self._uuid(index),
            "pci_bus_id": f"00000000:0{index}:00.0",
            "name": "NVIDIA A100-SXM4-80GB",
            "memory_mib": 81920,
            "error": None,
            "mig_mode": "disabled",
            "mig_devices": [],
            "processes": self.processes if is_first else [],
            "health": {
                **evidence.HEALTH,
                "remap_failed": int(self.remap_failed and is_first),
                "remap_pending": int(self.remap_pending and is_first),
                "pcie_width": self.pcie_width if is_first else 16,
                "pcie_max_width": 16,
                "pcie_slot_width": 16,
                **self.health.get(index, {}),
            },
        }

    def _nvml(self):
        gpus = [] if self.nvml_error else [self._gpu(index) for index in range(self.gpus)]
        versions = {"driver_version": evidence.DRIVER["loaded"], "cuda_version": "13.0"}
        return {"error": self.nvml_error, **versions, "gpus": gpus, "vendor": "nvidia"}

    def _evidence(self):
        return {
            "nvml": self._nvml(),
            "driver": {**evidence.DRIVER, "xids": {"00000000:00:00.0": self.xids} if self.xids else {}},
            "kubelet": {"error": None, "root": "/var/lib/kubelet", "allocations": []},
            "cache": None,
            "plugin_config": {"flags": {"migStrategy": "single"}},
            "partition": None,
            "restore_error": None,
        }

    def _loaded(self, index):
        speed = self.speeds(index)
        return {
            "uuid": self._uuid(index).removeprefix("GPU-"),
            "name": "NVIDIA A100-SXM4-80GB",
            "rates": {"arithmetic": 50_000 * speed, "memory": 2000 * speed},
            "checked": 1000,
            "wrong": {"arithmetic": 1} if index in self.wrong_gpus else {},
            "error": None,
        }

    def _reset(self, uuids):
        if self.refuses_reset:
            return {"failure": self.refuses_reset}
        if self.processes:
            return {"failure": f"{self.processes[0]['name']} ({self.processes[0]['pid']}) holds the GPUs"}
        if self.nvml_error or OFF_THE_BUS in self.xids:
            return {"failure": self.nvml_error or "the GPU has fallen off the bus"}
        if missing := sorted(set(uuids) - set(self.uuids())):
            return {"failure": f"the node has no GPU {missing[0]}"}
        self.resets += 1
        if self._uuid(0) in uuids:
            self.xids, self.remap_pending = [], False
        return {}

    def _job(self, request):
        if request["work"] == "reset":
            return self._reset(request["uuids"])
        assert request["work"] == "load", f"{self.name} has no answer to this job. Put one in its `answers`."
        return {"devices": list(map(self._loaded, range(self.gpus))), "errors": []}

    def answer(self, action, request):
        self.asked.append((action, request))
        if action == "gpufleet-load":
            # The last word of the command that stops the load's unit.
            self.processes = [process for process in self.processes if process["name"] != "load"]
            return {}
        if action == "readings":
            return {
                "format": 1,
                "answers": {name: self.answer(name, question) for name, question in request["questions"]},
            }
        usual = {
            "gpus": self._nvml(),
            "evidence": self._evidence(),
            "holders": {"holders": self.processes},
            "setup": {
                "kubelet_root": "/var/lib/kubelet",
                "toolkit": True,
                "handler": None,
                "named_nvidia": False,
                "replicas": 1,
            },
            "plan": {"gpus": [], "plugin_differs": False, "record_differs": False, "has_layout": False},
            "logs": {"kernel": {"lines": [], "left_out": 0, "faults": []}, "fabric_manager": [], "physical_host": None},
            "memory errors": lambda request: {"gpus": {uuid: {} for uuid in request["uuids"]}},
            "belongings": NO_BELONGINGS,
            "job": self._job,
        }
        known = {**usual, **self.answers}
        assert action in known, f"{self.name} has no answer to {action!r}. Put one in its `answers`."
        answer = known[action]
        if isinstance(answer, BaseException):
            raise answer
        return {"format": 1, **(answer(request) if callable(answer) else answer)}

    def page(self):
        devices = [f'gpu="{index}",UUID="{self._uuid(index)}"' for index in range(self.gpus)]
        return "".join(f"{name}{{{labels}}} {value}\n" for name, value in evidence.VALUES.items() for labels in devices)
