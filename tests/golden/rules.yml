# Written by: .venv/bin/python -m tests.golden.test_rules
# A line can be folded only at a space, and a list of labels has none.
# yamllint disable rule:line-length
---
groups:
  - name: gpufleet-series
    interval: 30s
    rules:
      - record: gpufleet:gpu:info
        expr: >-
          ((topk by (uuid) (1, max by (uuid,node,pool,gpu,model) (label_replace(label_replace(label_replace(label_replace(label_join(4
          * group by (UUID,uuid,gpu,modelName,modelname,pool,node,kubernetes_node,hostname,Hostname) ((((DCGM_FI_DEV_GPU_TEMP{pool!=""}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{pool!=""} or dcgm_gpu_temp{pool!=""})) or ((DCGM_FI_DEV_POWER_USAGE{pool!=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{pool!=""}) or (dcgm_power_usage{pool!=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{pool!=""})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{pool!=""} or dcgm_fi_prof_gr_engine_active{pool!=""})
          or (DCGM_FI_DEV_FB_USED{pool!=""} or DCGM_FI_DEV_FB_USED_BYTES{pool!=""})) or ((dcgm_fb_used{pool!=""}
          or DCGM_FI_DEV_GPU_UTIL{pool!=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{pool!=""} or dcgm_gpu_utilization{pool!=""}))))
          or label_replace(label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""}
          or (amd_gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""} or gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""}))
          or (amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""} or (gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""}
          or amd_gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"gpu","$1","gpu_id","(.+)"),"modelName","$1","card_model","(.+)"),"modelName","$1","card_series","(.+)"))
          or 2 * group by (UUID,uuid,gpu,modelName,modelname,pool,node,kubernetes_node,hostname,Hostname)
          ((((DCGM_FI_DEV_GPU_TEMP{pool="",node!=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{pool="",node!=""}
          or dcgm_gpu_temp{pool="",node!=""})) or ((DCGM_FI_DEV_POWER_USAGE{pool="",node!=""} or DCGM_FI_DEV_BOARD_POWER_WATTS{pool="",node!=""})
          or (dcgm_power_usage{pool="",node!=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{pool="",node!=""})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{pool="",node!=""} or dcgm_fi_prof_gr_engine_active{pool="",node!=""})
          or (DCGM_FI_DEV_FB_USED{pool="",node!=""} or DCGM_FI_DEV_FB_USED_BYTES{pool="",node!=""})) or
          ((dcgm_fb_used{pool="",node!=""} or DCGM_FI_DEV_GPU_UTIL{pool="",node!=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{pool="",node!=""}
          or dcgm_gpu_utilization{pool="",node!=""})))) or label_replace(label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""}
          or (amd_gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""} or gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""}))
          or (amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""} or (gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""}
          or amd_gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"gpu","$1","gpu_id","(.+)"),"modelName","$1","card_model","(.+)"),"modelName","$1","card_series","(.+)"))
          or group by (UUID,uuid,gpu,modelName,modelname,pool,node,kubernetes_node,hostname,Hostname)
          ((((DCGM_FI_DEV_GPU_TEMP{pool="",node=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{pool="",node=""}
          or dcgm_gpu_temp{pool="",node=""})) or ((DCGM_FI_DEV_POWER_USAGE{pool="",node=""} or DCGM_FI_DEV_BOARD_POWER_WATTS{pool="",node=""})
          or (dcgm_power_usage{pool="",node=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{pool="",node=""}))) or
          (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{pool="",node=""} or dcgm_fi_prof_gr_engine_active{pool="",node=""})
          or (DCGM_FI_DEV_FB_USED{pool="",node=""} or DCGM_FI_DEV_FB_USED_BYTES{pool="",node=""})) or
          ((dcgm_fb_used{pool="",node=""} or DCGM_FI_DEV_GPU_UTIL{pool="",node=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{pool="",node=""}
          or dcgm_gpu_utilization{pool="",node=""})))) or label_replace(label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""}
          or (amd_gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""} or gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""}))
          or (amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""} or (gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""}
          or amd_gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool="",node=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"gpu","$1","gpu_id","(.+)"),"modelName","$1","card_model","(.+)"),"modelName","$1","card_series","(.+)")),"places",";","node","kubernetes_node","hostname","Hostname"),"node","$1","places",";*([^;]*).*"),"uuid","$1","UUID","(.+)"),"model","$1","modelName","(.+)"),"model","$1","modelname","(.+)"))
          or 3 * (group by (uuid,node,gpu,model) (max by (uuid,node,pool,gpu,model) (label_replace(label_replace(label_replace(label_replace(label_join(group
          by (UUID,uuid,gpu,modelName,modelname,pool,node,kubernetes_node,hostname,Hostname) ((((DCGM_FI_DEV_GPU_TEMP{pool=""}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{pool=""} or dcgm_gpu_temp{pool=""})) or ((DCGM_FI_DEV_POWER_USAGE{pool=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{pool=""}) or (dcgm_power_usage{pool=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{pool=""})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{pool=""} or dcgm_fi_prof_gr_engine_active{pool=""})
          or (DCGM_FI_DEV_FB_USED{pool=""} or DCGM_FI_DEV_FB_USED_BYTES{pool=""})) or ((dcgm_fb_used{pool=""}
          or DCGM_FI_DEV_GPU_UTIL{pool=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{pool=""} or dcgm_gpu_utilization{pool=""}))))
          or label_replace(label_replace(label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""}
          or (amd_gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""} or gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""}))
          or (amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""} or (gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""}
          or amd_gpu_health{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*",pool=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"gpu","$1","gpu_id","(.+)"),"modelName","$1","card_model","(.+)"),"modelName","$1","card_series","(.+)")),"places",";","node","kubernetes_node","hostname","Hostname"),"node","$1","places",";*([^;]*).*"),"uuid","$1","UUID","(.+)"),"model","$1","modelName","(.+)"),"model","$1","modelname","(.+)"))))
          * on (node) group_left (pool) ((topk by (node) (1, group by (node,pool) (up{job="gpufleet-node",pool!=""}))
          >= bool 0))) >= bool 0)) unless on (uuid) vector(1)
      - record: gpufleet:gpu:power_watts
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS or
          dcgm_power_usage))) >= 0 <= 5000 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 5000.0 or (gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 5000.0
          or (gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"} or amd_gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"})
          > 0 <= 5000.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^ /]{3,}|[^
          /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:energy_joules_total
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION or dcgm_total_energy_consumption)
          != 2147483632 != 2147483633 != 2147483634 != 2147483635 != 140737488355328 != 140737488355329
          != 140737488355330 != 140737488355331) / 1000 or ((DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL) != 2147483632
          != 2147483633 != 2147483634 != 2147483635)) >= 0 <= 10000000000000.0 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_energy_consumed{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_energy_consumed{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) >= 0 <= 1e+19) / 1000000,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:temperature_celsius
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_GPU_TEMP or DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)))
          >= 0 <= 150 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 150.0 or (gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 150.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:sm_clock_hertz
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_DEV_SM_CLOCK or dcgm_sm_clock)) * 1000000 or ((DCGM_FI_DEV_SM_CLOCK_HERTZ)
          != 2147483632 != 2147483633 != 2147483634 != 2147483635)) >= 0 <= 10000000000.0,"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:pcie_transmit_bytes_per_second
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_PROF_PCIE_TX_BYTES or dcgm_fi_prof_pcie_tx_bytes) !=
          2147483632 != 2147483633 != 2147483634 != 2147483635)) >= 0 <= 1000000000000.0,"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:pcie_receive_bytes_per_second
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_PROF_PCIE_RX_BYTES or dcgm_fi_prof_pcie_rx_bytes) !=
          2147483632 != 2147483633 != 2147483634 != 2147483635)) >= 0 <= 1000000000000.0,"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:nvlink_transmit_bytes_per_second
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_PROF_NVLINK_TX_BYTES) != 2147483632 != 2147483633 !=
          2147483634 != 2147483635)) >= 0 <= 10000000000000.0,"uuid","$1","UUID","(.+)"))) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:gpu:nvlink_receive_bytes_per_second
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_PROF_NVLINK_RX_BYTES) != 2147483632 != 2147483633 !=
          2147483634 != 2147483635)) >= 0 <= 10000000000000.0,"uuid","$1","UUID","(.+)"))) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:gpu:ecc_corrected_total
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_ECC_SBE_VOL_TOTAL))) >= 0 <= 1000000000.0 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_ecc_correct_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_ecc_correct_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) >= 0 <= 1000000000.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:ecc_uncorrected_total
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_ECC_DBE_VOL_TOTAL))) >= 0 <= 1000000000.0 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_ecc_uncorrect_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_ecc_uncorrect_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) >= 0 <= 1000000000.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:remap_pending
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_DEV_ROW_REMAP_PENDING))) >= 0 <= 1,"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:remap_failed
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_DEV_ROW_REMAP_FAILURE or DCGM_FI_DEV_ROW_REMAP_FAILED)))
          >= 0 <= 1,"uuid","$1","UUID","(.+)"))) * on (uuid) group_left (node,pool,gpu,model) ((topk by
          (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool 0))
      - record: gpufleet:gpu:clock_events
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_DEV_CLOCKS_EVENT_REASONS or DCGM_FI_DEV_CLOCK_THROTTLE_REASONS)))
          >= 0 <= 1048576,"uuid","$1","UUID","(.+)"))) * on (uuid) group_left (node,pool,gpu,model) ((topk
          by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool 0))
      - record: gpufleet:gpu:memory_temperature_celsius
        expr: >-
          (max by (uuid) (label_replace(((((DCGM_FI_DEV_MEMORY_TEMP or DCGM_FI_DEV_MEMORY_TEMP_CELSIUS
          or dcgm_memory_temp))) >= 0 <= 150 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_memory_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_memory_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) >= 0 <= 150.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"))
          > 0) * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:xid
        expr: >-
          (max by (uuid) (label_replace((((DCGM_FI_DEV_XID_ERRORS or DCGM_FI_DEV_XID_ERROR or dcgm_xid_errors)))
          >= 0 <= 1000,"uuid","$1","UUID","(.+)"))) * on (uuid) group_left (node,pool,gpu,model) ((topk
          by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool 0)) or on (uuid) (max by (uuid) (label_replace((((DCGM_FI_DEV_XID_ERRORS
          or DCGM_FI_DEV_XID_ERROR or dcgm_xid_errors))) >= 0 <= 1000,"uuid","$1","UUID","(.+)"))) * on
          (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, last_over_time(gpufleet:gpu:info[10m]))
          >= bool 0)) or on (uuid) 0 * (gpufleet:gpu:info)
      - record: gpufleet:gpu:healthy
        expr: >-
          (min by (uuid) (label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join((gpu_health{gpu_id!=""}
          or amd_gpu_health{gpu_id!=""}),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:gpu:impossible_samples
        expr: >-
          (count by (uuid) (group by (uuid,metric) (label_replace(label_replace(((((((DCGM_FI_DEV_POWER_USAGE
          > 5000.0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_BOARD_POWER_WATTS > 5000.0 or on (__name__,UUID,uuid)
          dcgm_power_usage > 5000.0)) or on (__name__,UUID,uuid) (DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
          > 1e+16 or on (__name__,UUID,uuid) (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL > 10000000000000.0 or
          on (__name__,UUID,uuid) dcgm_total_energy_consumption > 1e+16))) or on (__name__,UUID,uuid)
          ((DCGM_FI_DEV_GPU_TEMP > 150.0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_GPU_TEMP_CELSIUS > 150.0
          or on (__name__,UUID,uuid) dcgm_gpu_temp > 150.0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_SM_CLOCK
          > 10000.0 or on (__name__,UUID,uuid) DCGM_FI_DEV_SM_CLOCK_HERTZ > 10000000000.0) or on (__name__,UUID,uuid)
          (dcgm_sm_clock > 10000.0 or on (__name__,UUID,uuid) DCGM_FI_PROF_PCIE_TX_BYTES > 1000000000000.0))))
          or on (__name__,UUID,uuid) (((dcgm_fi_prof_pcie_tx_bytes > 1000000000000.0 or on (__name__,UUID,uuid)
          (DCGM_FI_PROF_PCIE_RX_BYTES > 1000000000000.0 or on (__name__,UUID,uuid) dcgm_fi_prof_pcie_rx_bytes
          > 1000000000000.0)) or on (__name__,UUID,uuid) ((DCGM_FI_PROF_NVLINK_TX_BYTES > 10000000000000.0
          or on (__name__,UUID,uuid) DCGM_FI_PROF_NVLINK_RX_BYTES > 10000000000000.0) or on (__name__,UUID,uuid)
          (DCGM_FI_DEV_ECC_SBE_VOL_TOTAL > 1000000000.0 or on (__name__,UUID,uuid) DCGM_FI_DEV_ECC_DBE_VOL_TOTAL
          > 1000000000.0))) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_ROW_REMAP_PENDING > 1.0 or on (__name__,UUID,uuid)
          (DCGM_FI_DEV_ROW_REMAP_FAILURE > 1.0 or on (__name__,UUID,uuid) DCGM_FI_DEV_ROW_REMAP_FAILED
          > 1.0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_CLOCKS_EVENT_REASONS > 1048576.0 or on (__name__,UUID,uuid)
          DCGM_FI_DEV_CLOCK_THROTTLE_REASONS > 1048576.0) or on (__name__,UUID,uuid) (DCGM_FI_PROF_SM_ACTIVE
          > 1.1 or on (__name__,UUID,uuid) DCGM_FI_PROF_SM_UTIL_RATIO > 1.1))))) or on (__name__,UUID,uuid)
          ((((DCGM_FI_PROF_SM_OCCUPANCY > 1.1 or on (__name__,UUID,uuid) (DCGM_FI_PROF_SM_OCCUPANCY_RATIO
          > 1.1 or on (__name__,UUID,uuid) DCGM_FI_PROF_PIPE_TENSOR_ACTIVE > 1.1)) or on (__name__,UUID,uuid)
          ((DCGM_FI_PROF_TENSOR_UTIL_RATIO > 1.1 or on (__name__,UUID,uuid) dcgm_fi_prof_pipe_tensor_active
          > 1.1) or on (__name__,UUID,uuid) (DCGM_FI_PROF_DRAM_ACTIVE > 1.1 or on (__name__,UUID,uuid)
          DCGM_FI_PROF_DRAM_UTIL_RATIO > 1.1))) or on (__name__,UUID,uuid) ((dcgm_fi_prof_dram_active
          > 1.1 or on (__name__,UUID,uuid) (DCGM_FI_DEV_MEMORY_TEMP > 150.0 or on (__name__,UUID,uuid)
          DCGM_FI_DEV_MEMORY_TEMP_CELSIUS > 150.0)) or on (__name__,UUID,uuid) ((dcgm_memory_temp > 150.0
          or on (__name__,UUID,uuid) DCGM_FI_DEV_XID_ERRORS > 1000.0) or on (__name__,UUID,uuid) (DCGM_FI_DEV_XID_ERROR
          > 1000.0 or on (__name__,UUID,uuid) dcgm_xid_errors > 1000.0)))) or on (__name__,UUID,uuid)
          (((DCGM_FI_DEV_GPU_UTIL > 100.0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_GPU_UTIL_RATIO > 100.0
          or on (__name__,UUID,uuid) dcgm_gpu_utilization > 100.0)) or on (__name__,UUID,uuid) ((DCGM_FI_PROF_GR_ENGINE_ACTIVE
          > 1.1 or on (__name__,UUID,uuid) DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO > 1.1) or on (__name__,UUID,uuid)
          (dcgm_fi_prof_gr_engine_active > 1.1 or on (__name__,UUID,uuid) DCGM_FI_DEV_FB_USED > 4194304.0)))
          or on (__name__,UUID,uuid) ((DCGM_FI_DEV_FB_USED_BYTES > 4398046511104.0 or on (__name__,UUID,uuid)
          (dcgm_fb_used > 4194304.0 or on (__name__,UUID,uuid) DCGM_FI_DEV_FB_FREE > 4194304.0)) or on
          (__name__,UUID,uuid) ((DCGM_FI_DEV_FB_FREE_BYTES > 4398046511104.0 or on (__name__,UUID,uuid)
          dcgm_fb_free > 4194304.0) or on (__name__,UUID,uuid) (DCGM_FI_DEV_FB_TOTAL > 4194304.0 or on
          (__name__,UUID,uuid) DCGM_FI_DEV_FB_CAPACITY_BYTES > 4398046511104.0)))))) or on (__name__,UUID,uuid)
          (((((DCGM_FI_DEV_POWER_USAGE < 0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_BOARD_POWER_WATTS <
          0 or on (__name__,UUID,uuid) dcgm_power_usage < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
          < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL < 0) or on (__name__,UUID,uuid)
          (dcgm_total_energy_consumption < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_GPU_TEMP < 0))) or
          on (__name__,UUID,uuid) ((DCGM_FI_DEV_GPU_TEMP_CELSIUS < 0 or on (__name__,UUID,uuid) (dcgm_gpu_temp
          < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_SM_CLOCK < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_SM_CLOCK_HERTZ
          < 0 or on (__name__,UUID,uuid) dcgm_sm_clock < 0) or on (__name__,UUID,uuid) (DCGM_FI_PROF_PCIE_TX_BYTES
          < 0 or on (__name__,UUID,uuid) dcgm_fi_prof_pcie_tx_bytes < 0)))) or on (__name__,UUID,uuid)
          (((DCGM_FI_PROF_PCIE_RX_BYTES < 0 or on (__name__,UUID,uuid) (dcgm_fi_prof_pcie_rx_bytes < 0
          or on (__name__,UUID,uuid) DCGM_FI_PROF_NVLINK_TX_BYTES < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_PROF_NVLINK_RX_BYTES
          < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_ECC_SBE_VOL_TOTAL < 0) or on (__name__,UUID,uuid)
          (DCGM_FI_DEV_ECC_DBE_VOL_TOTAL < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_ROW_REMAP_PENDING
          < 0))) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_ROW_REMAP_FAILURE < 0 or on (__name__,UUID,uuid)
          (DCGM_FI_DEV_ROW_REMAP_FAILED < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_CLOCKS_EVENT_REASONS
          < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_CLOCK_THROTTLE_REASONS < 0 or on (__name__,UUID,uuid)
          DCGM_FI_PROF_SM_ACTIVE < 0) or on (__name__,UUID,uuid) (DCGM_FI_PROF_SM_UTIL_RATIO < 0 or on
          (__name__,UUID,uuid) DCGM_FI_PROF_SM_OCCUPANCY < 0))))) or on (__name__,UUID,uuid) ((((DCGM_FI_PROF_SM_OCCUPANCY_RATIO
          < 0 or on (__name__,UUID,uuid) (DCGM_FI_PROF_PIPE_TENSOR_ACTIVE < 0 or on (__name__,UUID,uuid)
          DCGM_FI_PROF_TENSOR_UTIL_RATIO < 0)) or on (__name__,UUID,uuid) ((dcgm_fi_prof_pipe_tensor_active
          < 0 or on (__name__,UUID,uuid) DCGM_FI_PROF_DRAM_ACTIVE < 0) or on (__name__,UUID,uuid) (DCGM_FI_PROF_DRAM_UTIL_RATIO
          < 0 or on (__name__,UUID,uuid) dcgm_fi_prof_dram_active < 0))) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_MEMORY_TEMP
          < 0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_MEMORY_TEMP_CELSIUS < 0 or on (__name__,UUID,uuid)
          dcgm_memory_temp < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_DEV_XID_ERRORS < 0 or on (__name__,UUID,uuid)
          DCGM_FI_DEV_XID_ERROR < 0) or on (__name__,UUID,uuid) (dcgm_xid_errors < 0 or on (__name__,UUID,uuid)
          DCGM_FI_DEV_GPU_UTIL < 0)))) or on (__name__,UUID,uuid) (((DCGM_FI_DEV_GPU_UTIL_RATIO < 0 or
          on (__name__,UUID,uuid) (dcgm_gpu_utilization < 0 or on (__name__,UUID,uuid) DCGM_FI_PROF_GR_ENGINE_ACTIVE
          < 0)) or on (__name__,UUID,uuid) ((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO < 0 or on (__name__,UUID,uuid)
          dcgm_fi_prof_gr_engine_active < 0) or on (__name__,UUID,uuid) (DCGM_FI_DEV_FB_USED < 0 or on
          (__name__,UUID,uuid) DCGM_FI_DEV_FB_USED_BYTES < 0))) or on (__name__,UUID,uuid) ((dcgm_fb_used
          < 0 or on (__name__,UUID,uuid) (DCGM_FI_DEV_FB_FREE < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_FB_FREE_BYTES
          < 0)) or on (__name__,UUID,uuid) ((dcgm_fb_free < 0 or on (__name__,UUID,uuid) DCGM_FI_DEV_FB_TOTAL
          < 0) or on (__name__,UUID,uuid) (DCGM_FI_DEV_FB_CAPACITY_BYTES < 0 or on (__name__,UUID,uuid)
          (DCGM_FI_DEV_GPU_UTIL_RATIO and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ))) > 1))))))) != 2147483632 != 2147483633 != 2147483634 != 2147483635
          != 140737488355328 != 140737488355329 != 140737488355330 != 140737488355331 != 9223372036854775808
          unless on (__name__,instance,UUID,uuid) ((DCGM_FI_DEV_GPU_UTIL or on (__name__) (DCGM_FI_DEV_GPU_UTIL_RATIO
          or on (__name__) dcgm_gpu_utilization)) and on (instance,UUID,uuid) ((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1)) or on (__name__,UUID,uuid) label_replace(label_replace(label_join(label_replace(label_replace(label_join(((((gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 100.0 or on (__name__,instance,gpu_id) (amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 100.0 or on (__name__,instance,gpu_id) gpu_umc_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 110.0)) or on (__name__,instance,gpu_id) ((amd_gpu_umc_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 110.0 or on (__name__,instance,gpu_id) gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0) or on (__name__,instance,gpu_id) (amd_gpu_used_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0 or on (__name__,instance,gpu_id) gpu_free_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0))) or on (__name__,instance,gpu_id) ((amd_gpu_free_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0 or on (__name__,instance,gpu_id) (gpu_total_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0 or on (__name__,instance,gpu_id) amd_gpu_total_vram{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 4194304.0)) or on (__name__,instance,gpu_id) ((gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0 or on (__name__,instance,gpu_id) amd_gpu_edge_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0) or on (__name__,instance,gpu_id) (gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0 or on (__name__,instance,gpu_id) amd_gpu_junction_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0)))) or on (__name__,instance,gpu_id) (((gpu_memory_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0 or on (__name__,instance,gpu_id) (amd_gpu_memory_temperature{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 150.0 or on (__name__,instance,gpu_id) gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0)) or on (__name__,instance,gpu_id) ((amd_gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0 or on (__name__,instance,gpu_id) gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0) or on (__name__,instance,gpu_id) (amd_gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0 or on (__name__,instance,gpu_id) gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0))) or on (__name__,instance,gpu_id) ((amd_gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 5000.0 or on (__name__,instance,gpu_id) (gpu_energy_consumed{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1e+19 or on (__name__,instance,gpu_id) amd_gpu_energy_consumed{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1e+19)) or on (__name__,instance,gpu_id) ((gpu_ecc_correct_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1000000000.0 or on (__name__,instance,gpu_id) amd_gpu_ecc_correct_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1000000000.0) or on (__name__,instance,gpu_id) (gpu_ecc_uncorrect_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1000000000.0 or on (__name__,instance,gpu_id) amd_gpu_ecc_uncorrect_total{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          > 1000000000.0))))) != 65535.0 != 4294967295.0 != 18446744073709551616.0,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"uuid","$1","UUID","(.+)"),"metric","$1","__name__","(.+)"))))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0))
      - record: gpufleet:device:size_gpus
        expr: >-
          max without (size) ((label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join((group
          by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          unless on (uuid,slice) group by (uuid) (label_replace((((DCGM_FI_DEV_GPU_TEMP{GPU_I_ID!=""}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{GPU_I_ID!=""} or dcgm_gpu_temp{GPU_I_ID!=""})) or ((DCGM_FI_DEV_POWER_USAGE{GPU_I_ID!=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{GPU_I_ID!=""}) or (dcgm_power_usage{GPU_I_ID!=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{GPU_I_ID!=""})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{GPU_I_ID!=""} or dcgm_fi_prof_gr_engine_active{GPU_I_ID!=""})
          or (DCGM_FI_DEV_FB_USED{GPU_I_ID!=""} or DCGM_FI_DEV_FB_USED_BYTES{GPU_I_ID!=""})) or ((dcgm_fb_used{GPU_I_ID!=""}
          or DCGM_FI_DEV_GPU_UTIL{GPU_I_ID!=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{GPU_I_ID!=""} or dcgm_gpu_utilization{GPU_I_ID!=""})))),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0)),"size",";","profile","model"),"size","$1/4","size","([0-9])g.*;.*(?i:A30|RTX PRO
          6000).*"),"size","$1/7","size","([0-9])g.*"),"size","1/2","size","(?i:dpx);.*"),"size","1/3","size","(?i:tpx);.*"),"size","1/4","size","(?i:qpx);.*"),"size","1/6","size","(?i:cpx;.*MI300A.*)"),"size","1/8","size","(?i:cpx);.*"),"size","","size",";.*"))
          * on (size) group_left () (label_replace(vector(1/7),"size","1/7","size","") or label_replace(vector(2/7),"size","2/7","size","")
          or label_replace(vector(3/7),"size","3/7","size","") or label_replace(vector(4/7),"size","4/7","size","")
          or label_replace(vector(7/7),"size","7/7","size","") or label_replace(vector(1/4),"size","1/4","size","")
          or label_replace(vector(2/4),"size","2/4","size","") or label_replace(vector(4/4),"size","4/4","size","")
          or label_replace(vector(1/2),"size","1/2","size","") or label_replace(vector(1/3),"size","1/3","size","")
          or label_replace(vector(1/6),"size","1/6","size","") or label_replace(vector(1/8),"size","1/8","size","")
          or vector(1)))
      - record: gpufleet:device:utilisation_ratio
        expr: >-
          ((max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1 and on (instance,namespace,pod,exported_pod,pod_name) up,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}) >= 0 <= 100.0)
          / 100 or avg without (xcc_index) ((gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}) >=
          0 <= 100) / 100,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^
          /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_PROF_GR_ENGINE_ACTIVE
          or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO or dcgm_fi_prof_gr_engine_active))) >= 0 <= 1.1,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1)) unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:device:memory_used_bytes
        expr: >-
          ((max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 and on (instance,namespace,pod,exported_pod,pod_name)
          up,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or amd_gpu_used_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")))
          unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid) group_left
          (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool 0))
      - record: gpufleet:device:memory_total_bytes
        expr: >-
          (((max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 and on (instance,namespace,pod,exported_pod,pod_name)
          up,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or amd_gpu_used_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")))
          + max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_FB_FREE
          or dcgm_fb_free)) * 1048576 or ((DCGM_FI_DEV_FB_FREE_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_free_vram{gpu_id!=""}
          or amd_gpu_free_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_FB_TOTAL))
          * 1048576 or ((DCGM_FI_DEV_FB_CAPACITY_BYTES) != 2147483632 != 2147483633 != 2147483634 != 2147483635))
          >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_total_vram{gpu_id!=""}
          or amd_gpu_total_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")))
          unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid) group_left
          (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool 0))
      - record: gpufleet:device:sm_activity_ratio
        expr: >-
          ((clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_PROF_SM_ACTIVE
          or DCGM_FI_PROF_SM_UTIL_RATIO))) >= 0 <= 1.1,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1)) unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:device:sm_occupancy_ratio
        expr: >-
          ((clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_PROF_SM_OCCUPANCY
          or DCGM_FI_PROF_SM_OCCUPANCY_RATIO))) >= 0 <= 1.1,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1)) unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:device:tensor_activity_ratio
        expr: >-
          ((clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
          or DCGM_FI_PROF_TENSOR_UTIL_RATIO or dcgm_fi_prof_pipe_tensor_active))) >= 0 <= 1.1,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1)) unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:device:memory_bandwidth_ratio
        expr: >-
          ((clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_PROF_DRAM_ACTIVE
          or DCGM_FI_PROF_DRAM_UTIL_RATIO or dcgm_fi_prof_dram_active))) >= 0 <= 1.1 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_umc_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}
          or amd_gpu_umc_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}) >= 0 <= 110.0)
          / 100,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^ /]{3,}|[^
          /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1)) unless on (uuid,slice) group by (uuid) (gpufleet:device:size_gpus{slice!=""})) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0))
      - record: gpufleet:gpu:utilisation_ratio
        expr: >-
          (max by (uuid) (label_replace(label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_gfx_activity{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) >= 0 <= 100.0) / 100,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"),"uuid","$1","UUID","(.+)")))
          * on (uuid) group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info))
          >= bool 0)) or on (uuid) sum by (uuid,node,pool,gpu,model) (max without (size) ((label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(gpufleet:device:utilisation_ratio,"size",";","profile","model"),"size","$1/4","size","([0-9])g.*;.*(?i:A30|RTX
          PRO 6000).*"),"size","$1/7","size","([0-9])g.*"),"size","1/2","size","(?i:dpx);.*"),"size","1/3","size","(?i:tpx);.*"),"size","1/4","size","(?i:qpx);.*"),"size","1/6","size","(?i:cpx;.*MI300A.*)"),"size","1/8","size","(?i:cpx);.*"),"size","","size",";.*"))
          * on (size) group_left () (label_replace(vector(1/7),"size","1/7","size","") or label_replace(vector(2/7),"size","2/7","size","")
          or label_replace(vector(3/7),"size","3/7","size","") or label_replace(vector(4/7),"size","4/7","size","")
          or label_replace(vector(7/7),"size","7/7","size","") or label_replace(vector(1/4),"size","1/4","size","")
          or label_replace(vector(2/4),"size","2/4","size","") or label_replace(vector(4/4),"size","4/4","size","")
          or label_replace(vector(1/2),"size","1/2","size","") or label_replace(vector(1/3),"size","1/3","size","")
          or label_replace(vector(1/6),"size","1/6","size","") or label_replace(vector(1/8),"size","1/8","size","")
          or vector(1))))
      - record: gpufleet:pod:allocated_gpus
        expr: >-
          max without (size) ((label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((group
          by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) * on (uuid,slice,profile) group_left () (1 / count by (uuid,slice,profile)
          ((group by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)))) * on (namespace,pod) group_left (workload) ((topk by (namespace,pod)
          (1, 3 * ((group by (namespace,pod,workload) (label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP{workload!=""}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{workload!=""} or dcgm_gpu_temp{workload!=""})) or ((DCGM_FI_DEV_POWER_USAGE{workload!=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{workload!=""}) or (dcgm_power_usage{workload!=""} or DCGM_FI_PROF_GR_ENGINE_ACTIVE{workload!=""})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{workload!=""} or dcgm_fi_prof_gr_engine_active{workload!=""})
          or (DCGM_FI_DEV_FB_USED{workload!=""} or DCGM_FI_DEV_FB_USED_BYTES{workload!=""})) or ((dcgm_fb_used{workload!=""}
          or DCGM_FI_DEV_GPU_UTIL{workload!=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{workload!=""} or dcgm_gpu_utilization{workload!=""}))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!="",workload!=""}
          or (amd_gpu_used_vram{gpu_id!="",workload!=""} or gpu_gfx_activity{gpu_id!="",workload!=""}))
          or (amd_gpu_gfx_activity{gpu_id!="",workload!=""} or (gpu_health{gpu_id!="",workload!=""} or
          amd_gpu_health{gpu_id!="",workload!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) or 2 * group by (namespace,pod,workload) (label_replace(kube_pod_labels{label_workload!=""},"workload","$1","label_workload","(.+)"))
          or label_replace((group by (namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1),"workload","training","namespace","vision")) >= bool 0))) * on (uuid)
          group_left (node,pool,gpu,model) ((topk by (uuid) (1, timestamp(gpufleet:gpu:info)) >= bool
          0)),"size",";","profile","model"),"size","$1/4","size","([0-9])g.*;.*(?i:A30|RTX PRO 6000).*"),"size","$1/7","size","([0-9])g.*"),"size","1/2","size","(?i:dpx);.*"),"size","1/3","size","(?i:tpx);.*"),"size","1/4","size","(?i:qpx);.*"),"size","1/6","size","(?i:cpx;.*MI300A.*)"),"size","1/8","size","(?i:cpx);.*"),"size","","size",";.*"))
          * on (size) group_left () (label_replace(vector(1/7),"size","1/7","size","") or label_replace(vector(2/7),"size","2/7","size","")
          or label_replace(vector(3/7),"size","3/7","size","") or label_replace(vector(4/7),"size","4/7","size","")
          or label_replace(vector(7/7),"size","7/7","size","") or label_replace(vector(1/4),"size","1/4","size","")
          or label_replace(vector(2/4),"size","2/4","size","") or label_replace(vector(4/4),"size","4/4","size","")
          or label_replace(vector(1/2),"size","1/2","size","") or label_replace(vector(1/3),"size","1/3","size","")
          or label_replace(vector(1/6),"size","1/6","size","") or label_replace(vector(1/8),"size","1/8","size","")
          or vector(1)))
      - record: gpufleet:pod:busy_gpus
        expr: >-
          (gpufleet:pod:allocated_gpus) * on (uuid,slice,profile) group_left () (max by (uuid,slice,profile)
          (gpufleet:device:utilisation_ratio))
      - record: gpufleet:pod:utilisation_ratio
        expr: >-
          (((max by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}) >= 0 <= 100.0)
          / 100 or avg without (xcc_index) ((gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}) >=
          0 <= 100) / 100,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^
          /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) or ((group by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) * on (uuid,slice,profile) group_left () (max by (uuid,slice,profile)
          (label_replace(label_replace(label_replace(label_replace(label_replace((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1 and on (instance,namespace,pod,exported_pod,pod_name) up,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((DCGM_FI_DEV_GPU_UTIL_RATIO
          and on (instance,UUID,uuid) (DCGM_FI_DEV_FB_USED_BYTES or (DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL
          or DCGM_FI_DEV_SM_CLOCK_HERTZ)) or ((DCGM_FI_DEV_GPU_UTIL or DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))
          / 100) >= 0 <= 1 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_activity{gpu_id!="",gpu_compute_partition_type!~"(?i:[dtqc]px)"}) >= 0 <= 100.0)
          / 100 or avg without (xcc_index) ((gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}
          or amd_gpu_gfx_busy_instantaneous{gpu_id!="",gpu_compute_partition_type=~"(?i:[dtqc]px)"}) >=
          0 <= 100) / 100,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^
          /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or clamp_max(max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_PROF_GR_ENGINE_ACTIVE
          or DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO or dcgm_fi_prof_gr_engine_active))) >= 0 <= 1.1,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)")),
          1))) * on (uuid,slice,profile,namespace,pod) group_left (node,pool,gpu,model,workload) ((topk
          by (uuid,slice,profile,namespace,pod) (1, timestamp(gpufleet:pod:allocated_gpus)) >= bool 0))
      - record: gpufleet:pod:memory_used_bytes
        expr: >-
          (((max by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or amd_gpu_used_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) or ((group by (uuid,slice,profile,namespace,pod) (label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((((DCGM_FI_DEV_GPU_TEMP
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS or dcgm_gpu_temp)) or ((DCGM_FI_DEV_POWER_USAGE or DCGM_FI_DEV_BOARD_POWER_WATTS)
          or (dcgm_power_usage or DCGM_FI_PROF_GR_ENGINE_ACTIVE))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO
          or dcgm_fi_prof_gr_engine_active) or (DCGM_FI_DEV_FB_USED or DCGM_FI_DEV_FB_USED_BYTES)) or
          ((dcgm_fb_used or DCGM_FI_DEV_GPU_UTIL) or (DCGM_FI_DEV_GPU_UTIL_RATIO or dcgm_gpu_utilization))))
          or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or (amd_gpu_used_vram{gpu_id!=""} or gpu_gfx_activity{gpu_id!=""})) or (amd_gpu_gfx_activity{gpu_id!=""}
          or (gpu_health{gpu_id!=""} or amd_gpu_health{gpu_id!=""}))),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*"))
          unless on (instance,namespace,pod,exported_pod,pod_name) up unless on (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name)
          (label_replace(group by (UUID,uuid,GPU_I_ID,gpu_i_id,dra_claim_namespace,dra_claim_name) ((((DCGM_FI_DEV_GPU_TEMP{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_temp{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((DCGM_FI_DEV_POWER_USAGE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (dcgm_power_usage{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})))
          or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_fi_prof_gr_engine_active{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_FB_USED{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))
          or ((dcgm_fb_used{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or DCGM_FI_DEV_GPU_UTIL{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"})
          or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}
          or dcgm_gpu_utilization{dra_claim_name=~"nvidia-dcgm(-exporter)?-dra-.+-admin-gpus-.+|nvidia-dra-validator-.+-validation-gpu-.+"}))))),"tenant","yes","dra_claim_namespace","")
          and on (tenant) vector(1) or (((DCGM_FI_DEV_GPU_TEMP{dra_mig_profile!="",GPU_I_ID=""} or (DCGM_FI_DEV_GPU_TEMP_CELSIUS{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_temp{dra_mig_profile!="",GPU_I_ID=""})) or ((DCGM_FI_DEV_POWER_USAGE{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_BOARD_POWER_WATTS{dra_mig_profile!="",GPU_I_ID=""}) or (dcgm_power_usage{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_PROF_GR_ENGINE_ACTIVE{dra_mig_profile!="",GPU_I_ID=""}))) or (((DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_fi_prof_gr_engine_active{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_FB_USED{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_FB_USED_BYTES{dra_mig_profile!="",GPU_I_ID=""})) or ((dcgm_fb_used{dra_mig_profile!="",GPU_I_ID=""}
          or DCGM_FI_DEV_GPU_UTIL{dra_mig_profile!="",GPU_I_ID=""}) or (DCGM_FI_DEV_GPU_UTIL_RATIO{dra_mig_profile!="",GPU_I_ID=""}
          or dcgm_gpu_utilization{dra_mig_profile!="",GPU_I_ID=""}))))),"was",";","namespace","pod"),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"),"namespace","$1","pod_namespace","(.+)"),"pod","$1","pod_name","(.+)"),"namespace","$1","exported_namespace","(.+)"),"pod","$1","exported_pod","(.+)")))
          unless on (pod) vector(1)) * on (uuid,slice,profile) group_left () (max by (uuid,slice,profile)
          (label_replace(label_replace(label_replace(label_replace(label_replace((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 and on (instance,namespace,pod,exported_pod,pod_name)
          up,"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))
          or max by (uuid,slice,profile) (label_replace(label_replace(label_replace(label_replace(label_replace(((((DCGM_FI_DEV_FB_USED
          or dcgm_fb_used)) * 1048576 or ((DCGM_FI_DEV_FB_USED_BYTES) != 2147483632 != 2147483633 != 2147483634
          != 2147483635)) >= 0 <= 4398046511104 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_used_vram{gpu_id!=""}
          or amd_gpu_used_vram{gpu_id!=""}) >= 0 <= 4194304.0) * 1048576,"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^
          /]*[1-9][^ /]{3,}|[^ /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)"),"slice","$1","GPU_I_ID","(.+)"),"slice","$1","gpu_i_id","(.+)"),"profile","$1","GPU_I_PROFILE","(.+)"),"profile","$1","gpu_i_profile","(.+)"))))
          * on (uuid,slice,profile,namespace,pod) group_left (node,pool,gpu,model,workload) ((topk by
          (uuid,slice,profile,namespace,pod) (1, timestamp(gpufleet:pod:allocated_gpus)) >= bool 0))
      - record: gpufleet:pod:power_watts
        expr: >-
          (gpufleet:pod:allocated_gpus) * on (uuid) group_left () (max by (uuid) (label_replace(((((DCGM_FI_DEV_POWER_USAGE
          or DCGM_FI_DEV_BOARD_POWER_WATTS or dcgm_power_usage))) >= 0 <= 5000 or label_replace(label_replace(label_join(label_replace(label_replace(label_join(((gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 5000.0 or (gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}
          or amd_gpu_average_package_power{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"}) > 0 <= 5000.0
          or (gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"} or amd_gpu_power_usage{gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"})
          > 0 <= 5000.0),"UUID","/","hostname","gpu_id"),"UUID","$1","serial_number","([^ /]*[1-9][^ /]{3,}|[^
          /]{3,}[1-9][^ /]*)"),"GPU_I_PROFILE","$1","gpu_compute_partition_type","((?i:[dtqc]px))"),"GPU_I_ID",";","GPU_I_PROFILE","gpu_partition_id","gpu_uuid"),"UUID","$1","GPU_I_ID",";.*;(.+)"),"GPU_I_ID","$1","GPU_I_ID","(?:[^;]+;([^;]*)|;[^;]*);.*")),"uuid","$1","UUID","(.+)")))
      - record: gpufleet:node:visible_gpus
        expr: count by (node,pool) (gpufleet:gpu:info)
      - record: gpufleet:slot:last_seen_timestamp_seconds
        expr: >-
          time() * group by (node,pool,gpu) (gpufleet:gpu:info) or on (node,gpu) topk by (node,gpu) (1,
          max by (node,pool,gpu) (last_over_time(gpufleet:slot:last_seen_timestamp_seconds[1h])) > time()
          - 604800 and on (node) group by (node) (up{job="gpufleet-node"} or kube_node_info or up{job=~"gpu-exporter.*"}))
      - record: gpufleet:node:physical_gpus
        expr: >-
          (count by (node) (group by (node,gpu) (gpufleet:slot:last_seen_timestamp_seconds))) * on (node)
          group_left (pool) ((topk by (node) (1, max by (node,pool) (gpufleet:slot:last_seen_timestamp_seconds))
          >= bool 0))
      - record: gpufleet:pod:unmeasured_gpus
        expr: gpufleet:pod:allocated_gpus unless gpufleet:pod:busy_gpus
      - record: gpufleet:sum:gpu:power_watts
        expr: sum by (node,pool) (gpufleet:gpu:power_watts)
      - record: gpufleet:sum:pod:allocated_gpus
        expr: sum by (node,pool,namespace,workload) (gpufleet:pod:allocated_gpus)
      - record: gpufleet:sum:pod:busy_gpus
        expr: sum by (node,pool,namespace,workload) (gpufleet:pod:busy_gpus)
      - record: gpufleet:sum:pod:power_watts
        expr: sum by (node,pool,namespace,workload) (gpufleet:pod:power_watts)
      - record: gpufleet:sum:info
        expr: vector(1)
      - record: gpufleet:gpu:recent_xid
        expr: >-
          gpufleet:gpu:xid > 0 or gpufleet:gpu:xid and on (uuid) max_over_time(gpufleet:gpu:recent_xid[7h])
          > 0
      - record: gpufleet:gpu:new_xid
        expr: >-
          gpufleet:gpu:recent_xid > 0 unless on (uuid) (gpufleet:gpu:recent_xid == on (uuid) group_left
          () max by (uuid) (last_over_time(gpufleet:gpu:recent_xid[6h] offset 1h) or gpufleet:gpu:xid
          offset 1h > 0) unless changes(gpufleet:gpu:recent_xid[1h]) > 0)
      - record: gpufleet:rules:info
        expr: vector(1)
        labels:
          format: '1'
  - name: gpufleet-alerts
    interval: 30s
    rules:
      - alert: GpuFatalXid
        expr: >-
          ((gpufleet:gpu:new_xid == 46 or gpufleet:gpu:new_xid == 48 or gpufleet:gpu:new_xid == 54 or
          gpufleet:gpu:new_xid == 62 or gpufleet:gpu:new_xid == 64 or gpufleet:gpu:new_xid == 74 or gpufleet:gpu:new_xid
          == 79 or gpufleet:gpu:new_xid == 95 or gpufleet:gpu:new_xid == 109 or gpufleet:gpu:new_xid ==
          110 or gpufleet:gpu:new_xid == 119 or gpufleet:gpu:new_xid == 120 or gpufleet:gpu:new_xid ==
          136 or gpufleet:gpu:new_xid == 140 or gpufleet:gpu:new_xid == 143 or gpufleet:gpu:new_xid ==
          151 or gpufleet:gpu:new_xid == 155 or gpufleet:gpu:new_xid == 156 or gpufleet:gpu:new_xid ==
          158 or gpufleet:gpu:new_xid == 154) or ((gpufleet:gpu:new_xid == 144 or gpufleet:gpu:new_xid
          == 145 or gpufleet:gpu:new_xid == 146 or gpufleet:gpu:new_xid == 147 or gpufleet:gpu:new_xid
          == 148 or gpufleet:gpu:new_xid == 149 or gpufleet:gpu:new_xid == 150) and on (uuid) ALERTS{alertname="GpuFatalXid"}))
          unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 60s
        labels:
          severity: critical
        annotations:
          summary: A GPU has reported a fatal XID.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has reported XID {{ $value }}. To repair and test
            the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes={{ $labels.node
            }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpufatalxid
      - alert: GpuUncorrectableMemoryErrors
        expr: >-
          (gpufleet:gpu:ecc_uncorrected_total > 0) unless on (node) (up{job="gpufleet-out-of-service"}
          or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 60s
        labels:
          severity: critical
        annotations:
          summary: A GPU has had uncorrectable memory errors.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has had {{ $value }} since the driver loaded.
            To repair and test the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes={{
            $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuuncorrectablememoryerrors
      - alert: GpuUnhealthy
        expr: >-
          (gpufleet:gpu:healthy == 0 unless on (uuid) gpufleet:gpu:ecc_uncorrected_total > 0) unless on
          (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 300s
        labels:
          severity: critical
        annotations:
          summary: AMD's exporter reports a GPU as unhealthy.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} is marked as unhealthy. To repair and test the
            node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes={{ $labels.node
            }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuunhealthy
      - alert: GpuRowRemappingFailed
        expr: >-
          (gpufleet:gpu:remap_failed > 0) unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 60s
        labels:
          severity: critical
        annotations:
          summary: A GPU could not remap a bad memory row.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has bad memory that it cannot retire. It must
            be replaced. To cordon the node and collect a support bundle, run: ansible-playbook gpufleet.cluster.quarantine
            -e gpufleet_only_nodes={{ $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpurowremappingfailed
      - alert: GpuHardwareSlowdown
        expr: >-
          (floor((gpufleet:gpu:clock_events >= 64) / 64) % 2 == 1 or floor((gpufleet:gpu:clock_events
          >= 128) / 128) % 2 == 1 or floor((gpufleet:gpu:clock_events >= 8) / 8) % 2 == 1) unless on (node)
          (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 300s
        labels:
          severity: critical
        annotations:
          summary: A GPU is in hardware slowdown.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} is protecting itself from heat or a power fault.
            Check the node's cooling and power. To cordon the node and collect a support bundle, run:
            ansible-playbook gpufleet.cluster.quarantine -e gpufleet_only_nodes={{ $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuhardwareslowdown
      - alert: GpuMissing
        expr: >-
          (max by (node,pool) (gpufleet:node:physical_gpus) - on (node) group_left () (sum by (node) (gpufleet:node:visible_gpus)
          or 0 * group by (node) (up{job=~"gpu-exporter.*"} == 1)) > 0 unless on (node) kube_node_spec_unschedulable
          == 1) unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 900s
        labels:
          severity: critical
        annotations:
          summary: A node has lost a GPU.
          description: >-
            The exporter of {{ $labels.node }} is up, but {{ $value }} of the node's GPUs no longer report
            metrics. To repair and test the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes={{
            $labels.node }}
          pods: >-
            On the missing GPUs in the last hour: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{node=%q}[1h]) unless on (uuid) gpufleet:gpu:info)"
            $labels.node | query | sortByLabel "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{
            $row.Labels.namespace }}/{{ $row.Labels.pod }}{{ else if eq $place 8 }} and more{{ end }}{{
            else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpumissing
      - alert: GpuExporterGone
        expr: >-
          ((max by (node,pool) (gpufleet:node:physical_gpus) or on (node) group by (node,pool) (up{job="gpufleet-node"})
          or on (node) group by (node,pool) (up{job=~"gpu-exporter.*",node!=""} == 0)) unless on (node)
          (sum by (node) (gpufleet:node:visible_gpus) or (group by (node) (up{job=~"gpu-exporter.*"} ==
          1) and on (node) max by (node,pool) (gpufleet:node:physical_gpus)) or kube_node_spec_unschedulable
          == 1)) unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 1800s
        labels:
          severity: warning
        annotations:
          summary: A node reports no GPU metrics.
          description: >-
            {{ $labels.node }} is in the cluster, but sends no GPU metrics. No other alert can fire for
            them.
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuexportergone
      - alert: GpuNodeHeldBack
        expr: >-
          (group by (node,pool) (up{job="gpufleet-gate"}) or on (node) group by (node) (kube_pod_info
          and on (namespace,pod) kube_pod_init_container_status_running{namespace="gpufleet-system",container="await-self-test"}
          == 1) or on (node) group by (node) (kube_node_spec_taint{key="gpufleet/unproven"})) unless on
          (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 300s
        labels:
          severity: warning
        annotations:
          summary: A new node is held back, and takes no GPU job.
          description: '{{ $labels.node }} has not passed acceptance. Run the verify playbook for the
            cause.'
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpunodeheldback
      - alert: GpuXidMayBeFatal
        expr: >-
          ((gpufleet:gpu:new_xid == 144 or gpufleet:gpu:new_xid == 145 or gpufleet:gpu:new_xid == 146
          or gpufleet:gpu:new_xid == 147 or gpufleet:gpu:new_xid == 148 or gpufleet:gpu:new_xid == 149
          or gpufleet:gpu:new_xid == 150) unless on (uuid) ALERTS{alertname="GpuFatalXid"}) unless on
          (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 60s
        labels:
          severity: warning
        annotations:
          summary: A GPU has reported an XID of unknown severity.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} has reported XID {{ $value }}. Check the node's
            kernel log for its severity. To collect a support bundle, run: ansible-playbook gpufleet.cluster.diagnose
            -e gpufleet_only_nodes={{ $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuxidmaybefatal
      - alert: GpuRowRemappingPending
        expr: >-
          (gpufleet:gpu:remap_pending > 0) unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 300s
        labels:
          severity: warning
        annotations:
          summary: A GPU waits for a reset to remap a bad memory row.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} needs a reset when its jobs allow. To repair and
            test the node, run: ansible-playbook gpufleet.cluster.repair -e gpufleet_only_nodes={{ $labels.node
            }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpurowremappingpending
      - alert: GpuHot
        expr: >-
          (gpufleet:gpu:temperature_celsius > 85 or gpufleet:gpu:memory_temperature_celsius > 95) unless
          on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 600s
        labels:
          severity: warning
        annotations:
          summary: A GPU is hot.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }}, or its memory, is at {{ $value }} C. Check the
            node's cooling. To collect a support bundle, run: ansible-playbook gpufleet.cluster.diagnose
            -e gpufleet_only_nodes={{ $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuhot
      - alert: GpuThermalThrottling
        expr: >-
          (floor((gpufleet:gpu:clock_events >= 32) / 32) % 2 == 1) unless on (node) (up{job="gpufleet-out-of-service"}
          or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 600s
        labels:
          severity: warning
        annotations:
          summary: The driver slows a GPU to keep it cool.
          description: >-
            GPU {{ $labels.gpu }} of {{ $labels.node }} runs below its clocks because of heat. Check the
            node's cooling. To collect a support bundle, run: ansible-playbook gpufleet.cluster.diagnose
            -e gpufleet_only_nodes={{ $labels.node }}
          pods: >-
            On this GPU in the last 5 minutes: {{ range $place, $row := printf "group by (namespace,pod)
            (last_over_time(gpufleet:pod:allocated_gpus{uuid=%q}[5m]))" $labels.uuid | query | sortByLabel
            "pod" }}{{ if lt $place 8 }}{{ if $place }}, {{ end }}{{ $row.Labels.namespace }}/{{ $row.Labels.pod
            }}{{ else if eq $place 8 }} and more{{ end }}{{ else }}no known pod{{ end }}
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gputhermalthrottling
      - alert: GpuMemoryNearlyFull
        expr: >-
          (gpufleet:device:memory_used_bytes / (gpufleet:device:memory_total_bytes > 0) > 0.95) unless
          on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 900s
        labels:
          severity: warning
        annotations:
          summary: A GPU's memory is nearly full.
          description: >-
            {{ if $labels.slice }}MIG instance {{ $labels.slice }} on {{ end }}GPU {{ $labels.gpu }} of
            {{ $labels.node }} has {{ $value | humanizePercentage }} of its memory in use.
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpumemorynearlyfull
      - alert: GpuBusyButUnattributed
        expr: >-
          (gpufleet:device:utilisation_ratio > 0.1 unless on (uuid,slice) gpufleet:pod:allocated_gpus)
          unless on (node) (up{job="gpufleet-out-of-service"} or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 900s
        labels:
          severity: warning
        annotations:
          summary: A GPU is busy, but no pod is attributed to it.
          description: >-
            {{ if $labels.slice }}MIG instance {{ $labels.slice }} on {{ end }}GPU {{ $labels.gpu }} of
            {{ $labels.node }} is {{ $value | humanizePercentage }} busy, and the exporter names no pod
            that holds it.
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpubusybutunattributed
      - alert: GpuImpossibleSamples
        expr: >-
          (gpufleet:gpu:impossible_samples > 0) unless on (node) (up{job="gpufleet-out-of-service"} or
          kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 900s
        labels:
          severity: warning
        annotations:
          summary: An exporter reports impossible values.
          description: >-
            {{ $value }} of the metrics of GPU {{ $labels.gpu }} of {{ $labels.node }} are being dropped.
            Restart the node's exporter.
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuimpossiblesamples
      - alert: GpuAllocatedButIdle
        expr: >-
          (gpufleet:pod:utilisation_ratio < 0.05) unless on (node) (up{job="gpufleet-out-of-service"}
          or kube_node_annotations{annotation_gpufleet_maintenance=~".*(\"quarantine\":[{]|\"phase\":\"(drained|changing|changed|reverting|failed)\").*"})
        for: 3600s
        labels:
          severity: info
        annotations:
          summary: A pod holds a GPU that it does not use.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} has left {{ if $labels.slice }}MIG instance {{ $labels.slice
            }} on {{ end }}GPU {{ $labels.gpu }} of {{ $labels.node }} idle for an hour or more.
          runbook_url: https://github.com/gpufleet/cluster/blob/main/docs/alerts.md#gpuallocatedbutidle
  - name: gpufleet-usage-minutes
    interval: 60s
    rules:
      - record: gpufleet:usage:unattributed_gpus
        expr: >-
          sum by (node,uuid) (max without (size) ((label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_replace(label_join(((gpufleet:device:utilisation_ratio
          > 0.05 or on (uuid, slice) gpufleet:device:memory_used_bytes > 1073741824) unless on (uuid,
          slice) gpufleet:pod:allocated_gpus) > bool 0,"size",";","profile","model"),"size","$1/4","size","([0-9])g.*;.*(?i:A30|RTX
          PRO 6000).*"),"size","$1/7","size","([0-9])g.*"),"size","1/2","size","(?i:dpx);.*"),"size","1/3","size","(?i:tpx);.*"),"size","1/4","size","(?i:qpx);.*"),"size","1/6","size","(?i:cpx;.*MI300A.*)"),"size","1/8","size","(?i:cpx);.*"),"size","","size",";.*"))
          * on (size) group_left () (label_replace(vector(1/7),"size","1/7","size","") or label_replace(vector(2/7),"size","2/7","size","")
          or label_replace(vector(3/7),"size","3/7","size","") or label_replace(vector(4/7),"size","4/7","size","")
          or label_replace(vector(7/7),"size","7/7","size","") or label_replace(vector(1/4),"size","1/4","size","")
          or label_replace(vector(2/4),"size","2/4","size","") or label_replace(vector(4/4),"size","4/4","size","")
          or label_replace(vector(1/2),"size","1/2","size","") or label_replace(vector(1/3),"size","1/3","size","")
          or label_replace(vector(1/6),"size","1/6","size","") or label_replace(vector(1/8),"size","1/8","size","")
          or vector(1))))
      - record: gpufleet:usage:unattributed_watts
        expr: >-
          (gpufleet:usage:unattributed_gpus) * on (uuid) group_left () (max by (uuid) (gpufleet:gpu:power_watts))
      - record: gpufleet:usage:node_requested_devices
        expr: >-
          sum by (node) (max by (node,namespace,pod,container,resource) (kube_pod_container_resource_requests{resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)|amd_com_(gpu|.px_nps.)"})
          and on (namespace, pod) kube_pod_status_phase{phase="Running"} == 1)
      - record: gpufleet:usage:node_offered_devices
        expr: >-
          sum by (node) (max by (node,resource) (kube_node_status_allocatable{resource=~"nvidia_com_(gpu|gpu_shared|mig_.+)|amd_com_(gpu|.px_nps.)"}))
      - record: gpufleet:usage:node_silent
        expr: >-
          (group by (node,pool) (up{job="gpufleet-node"}) or on (node) group by (node) (up{job="gpufleet-node"}
          or kube_node_info or up{job=~"gpu-exporter.*"})) unless on (node) gpufleet:node:physical_gpus
      - record: gpufleet:usage:minute
        expr: vector(1)
  - name: gpufleet-usage
    interval: 900s
    rules:
      - record: gpufleet:usage:pod_allocated_gpus
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (sum_over_time(gpufleet:pod:allocated_gpus[900s]
          offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s] offset 60s)))
      - record: gpufleet:usage:pod_busy_gpus
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (sum_over_time(gpufleet:pod:busy_gpus[900s]
          offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s] offset 60s)))
      - record: gpufleet:usage:pod_power_watts
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (sum_over_time(gpufleet:pod:power_watts[900s]
          offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s] offset 60s)))
      - record: gpufleet:usage:pod_devices
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (count_over_time(gpufleet:pod:allocated_gpus[900s]
          offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s] offset 60s)))
      - record: gpufleet:usage:pod_measured_devices
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (count_over_time(gpufleet:pod:busy_gpus[900s]
          offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s] offset 60s)))
      - record: gpufleet:usage:pod_peak_busy_gpus
        expr: >-
          sum by (node,namespace,pod,workload,model,profile) (max_over_time(gpufleet:pod:busy_gpus[900s]
          offset 60s) + 1) - 1
      - record: gpufleet:usage:pod_peak_memory_bytes
        expr: >-
          max by (node,namespace,pod,workload,model,profile) (max_over_time(gpufleet:pod:memory_used_bytes[900s]
          offset 60s))
      - record: gpufleet:usage:node_visible_gpus
        expr: >-
          sum by (node,pool) (sum_over_time(gpufleet:node:visible_gpus[900s] offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)))
      - record: gpufleet:usage:node_physical_gpus
        expr: >-
          sum by (node,pool) (sum_over_time(gpufleet:node:physical_gpus[900s] offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)))
      - record: gpufleet:usage:node_power_watts
        expr: >-
          sum by (node) (sum_over_time(gpufleet:gpu:power_watts[900s] offset 60s)) / scalar(sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)))
      - record: gpufleet:usage:quarter
        expr: >-
          group(group by (node) (up{job="gpufleet-node"} or kube_node_info or up{job=~"gpu-exporter.*"}))
          and sum(count_over_time(gpufleet:rules:info[180s] offset 60s)) > sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)) / 8 and sum(count_over_time(gpufleet:rules:info[180s] offset 240s)) > sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)) / 8 and sum(count_over_time(gpufleet:rules:info[180s] offset 420s)) > sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)) / 8 and sum(count_over_time(gpufleet:rules:info[180s] offset 600s)) > sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)) / 8 and sum(count_over_time(gpufleet:rules:info[180s] offset 780s)) > sum(count_over_time(gpufleet:rules:info[900s]
          offset 60s)) / 8
        labels:
          format: '1'
