---
# Whether the caller reboots the node where that is needed. Otherwise the task fails.
node_driver_may_reboot: false
