---
version: v1
mig-configs:
  two-halves:
    - {devices: all, mig-enabled: false}
    - {devices: [0], device-filter: "0x233010DE", mig-enabled: true, mig-devices: {3g.40gb: 2}}
