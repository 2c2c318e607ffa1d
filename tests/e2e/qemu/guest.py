"""A Debian machine in QEMU, with systemd, udev, mdadm and emulated NVMe. It needs no KVM, and no packet leaves it.

Its root is a read-only partition of an NVMe disk, so that any write to that disk shows.
/mnt and /var/lib/gpufleet are on a virtio disk.
"""

import base64
import hashlib
import json
import shutil
import socket
import subprocess
from pathlib import Path

from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _node_zip

from lab.host import build
from lab.host.cache import cached
from lab.host.system import link, run, wait_until, write

PACKAGES = (
    "linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,udev,dbus,python3,openssh-server,mdadm,xfsprogs,e2fsprogs"
)
OPTIONS = ["--variant=apt", f"--include={PACKAGES}", *build.NO_DOCUMENTATION, "bookworm"]
MODEL = "QEMU NVMe Ctrl"
FILES = {
    "etc/fstab": "/dev/vda /mnt ext4 defaults 0 0\ntmpfs /tmp tmpfs defaults 0 0\ntmpfs /var/tmp tmpfs defaults 0 0\n",
    "etc/machine-id": f"{1:032x}\n",
    "etc/hostname": "guest\n",
    "etc/systemd/network/all.network": "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n",
    "etc/ssh/sshd_config.d/quick.conf": "UsePAM no\nAuthorizedKeysFile /mnt/key.pub\n",
}
MASKED = (
    "timers.target",
    "getty.target",
    "systemd-logind.service",
    "systemd-random-seed.service",
    "e2scrub_reap.service",
)


def _make_system(folder):
    root = folder / "root"
    folder.mkdir()
    run("mmdebstrap", *OPTIONS, root)
    for name, content in FILES.items():
        write(root / name, content)
    for unit in MASKED:
        link(root / "etc/systemd/system" / unit, "/dev/null")
    link(
        root / "etc/systemd/system/multi-user.target.wants/systemd-networkd.service",
        "/lib/systemd/system/systemd-networkd.service",
    )
    link(root / "var/lib/gpufleet", "/mnt/state")
    shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
    with (folder / "os").open("wb") as disk:
        disk.truncate(800 << 20)
    subprocess.run(
        ["sfdisk", "--quiet", folder / "os"], input=b"label: dos\nlabel-id: 0x600df1ee\nstart=2048\n", check=True
    )
    run("mkfs.ext4", "-q", "-O", "^has_journal", "-E", f"offset={1 << 20}", "-d", root, folder / "os", "799M")
    shutil.rmtree(root)


class Guest:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        self.system = cached("guest", [*OPTIONS, Path(__file__)], _make_system)
        run("cp", "--sparse=always", self.system / "os", folder / "os")
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        write(folder / "state.d/key.pub", (folder / "key.pub").read_text())
        write(folder / "state.d/node.zip", base64.b64decode(_node_zip.build()))
        (folder / "state.d/state").mkdir()
        run("mkfs.ext4", "-q", "-d", folder / "state.d", folder / "state", "32M")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        options = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": "root",
            "IdentityFile": folder / "key",
            "UserKnownHostsFile": folder / "hosts",
        }
        options |= {"StrictHostKeyChecking": "accept-new", "ConnectTimeout": 5, "LogLevel": "ERROR"}
        write(folder / "ssh_config", "".join(f"{name} {value}\n" for name, value in options.items()))

    def blank(self, *serials):
        for serial in serials:
            with (self.folder / serial).open("wb") as disk:
                disk.truncate(400 << 20)

    def digest(self, serial):
        with (self.folder / serial).open("rb") as disk:
            return hashlib.file_digest(disk, "sha256").hexdigest()

    def boot(self, *serials):
        """The NVMe disks get their PCI slots in this order."""
        command = ["qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-nodefaults", "-display", "none", "-no-reboot"]
        command += ["-serial", f"file:{self.folder}/console", "-kernel", self.system / "kernel"]
        command += ["-append", "root=PARTUUID=600df1ee-01 rootwait ro console=ttyS0 quiet mitigations=off panic=-1"]
        command += [
            "-nic",
            f"user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{self.port}-:22",
            "-drive",
            f"file={self.folder}/state,format=raw,if=virtio",
        ]
        for serial in serials:
            command += [
                "-drive",
                f"file={self.folder / serial},format=raw,if=none,id={serial}",
                "-device",
                f"nvme,drive={serial},serial={serial}",
            ]
        self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(
            lambda: self.process.poll() is not None or self.ssh("udevadm settle && echo up", check=False),
            f"the guest. See {self.folder}/console",
            300,
        )
        assert self.process.poll() is None, (self.folder / "console").read_text()

    def reboot(self, *serials, meanwhile=lambda: None):
        self.ssh("systemctl reboot", check=False)
        self.process.wait(120)
        meanwhile()
        self.boot(*serials)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def ssh(self, command, check=True):
        return run("ssh", "-F", self.folder / "ssh_config", "guest", command, check=check).strip()

    def program(self, action, request):
        """As the agent runs it."""
        return json.loads(self.ssh(f"echo '{json.dumps(request)}' | python3 -I /mnt/node.zip '{action}'"))

    @property
    def variables(self):
        ssh = {
            "ansible_ssh_common_args": f"-F {self.folder}/ssh_config",
            "ansible_ssh_args": "-o ControlMaster=no",
            "ansible_ssh_timeout": 60,
        }
        return {
            **ssh,
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
            "ansible_remote_tmp": "/tmp",
        }
