---
minor_changes:
  - verify - reads the SXids of NVSwitches, and asks the driver whether a GPU needs a reset or a reboot. Both are part of ``gpu.xid``.
    Run ``site`` once, so that the nodes have the node program that reads them.
  - verify - the evidence has ``host.driver.faults``, with each XID's severity and time, and ``gpu_info`` returns ``health.recovery_action``.
  - alerts - the new warning ``GpuXidMayBeFatal`` fires for XIDs 144 to 150, whose severity the exporter does not give.
bugfixes:
  - alerts - ``GpuFatalXid`` no longer pages for XIDs 144 to 150, unless one replaces a fatal code. It now pages for XIDs 109 and 151.
  - verify - XIDs 144 to 150 fail only where their line says that they are fatal. XIDs 109 and 151 now fail, and so does an XID 154 that demands a
    reset or a reboot. XIDs 80, 106 and 107 pass with a note.
  - verify - an XID that needs a reset only warns once the driver was loaded anew, or has withdrawn its demand for a reset.
  - verify - the finding of a lost GPU names its XID and its PCI address, and ``gpu.xid`` no longer passes beside it.
  - upgrade, maintain - an XID from before a change no longer fails that change, or rolls a driver back.
  - verify - under another's device plugin, ``plugin.allocatable`` judges each resource, and fails where the plugin has dropped a shared GPU.
  - verify - a DGX Station's display card is no longer expected to be advertised, or to be the pool's model.
  - verify - a card with no NVLink bridge, such as an A40 or RTX A6000, passes beside a bridged pair. A hardware slowdown that names no cause only warns.
  - verify - remedies no longer ask for a mount, a variable or a package that is there already, and no message says ``None``.
