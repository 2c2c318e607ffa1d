---
ancestor: null
releases:
  0.2.0:
    changes:
      breaking_changes:
        - At the first ``site`` - the bundled Prometheus restarts once, because its
          rules, alert texts and scrape configuration have changed. **A Prometheus
          with no volume loses its data.** Grafana restarts once too, and loses what
          you saved in its UI.
        - 'At the first ``site`` - the pods of the node agent, the exporter and the
          device plugin are replaced once. Running jobs are not touched, and the metrics
          of each node have a short gap. With ``gpufleet_agent: disabled``, dcgm-exporter
          normally keeps running. The plugin''s pods are replaced under a brief cordon,
          ``gpufleet_upgrade_max_unavailable`` nodes at a time, so raise that for
          a large fleet. A node with an unhealthy GPU keeps its old plugin. See `Roll-outs
          <docs/pools.md#roll-outs>`__.'
        - 'At the first ``site`` - under the GPU Operator, the operator''s exporter
          restarts if a pool has time slicing. Two changes wait for ``upgrade``, which
          takes the operator''s nodes through maintenance: the toleration for an AKS
          Spot pool, and new Helm values where ``gpufleet_operator`` installed the
          chart and a pool has a taint of its own. See `The GPU Operator <docs/operator.md#what-the-collection-configures>`__.'
        - Changed default - ``nvme_cache`` has no fixed default for ``filesystem``.
          It is still XFS, except on a node without xfsprogs, which gets ext4.
        - Changed default - ``upgrade`` measures each node before and after it changes
          the driver, the container runtime or the OS. A node that has become more
          than 7% slower is rolled back, and the roll-out stops. Set the pool's ``acceptance.tolerance``,
          or turn this off with ``gpufleet_upgrade_measure=false``. See `Acceptance
          <docs/acceptance.md#in-an-upgrade>`__.
        - Changed default - above 25,000 series, or about 45 nodes with 8 whole GPUs,
          Prometheus's requests, memory limit and volume, and the scrape interval,
          follow the fleet's size unless you set them. Make sure that a node has room
          for the larger pod. See `Sizing <docs/sizing.md>`__.
        - 'Changed default - on EKS, Karpenter, OpenShift, DigitalOcean, Gardener,
          Bottlerocket, Talos and Flatcar, the driver is only verified and the OS
          is not upgraded, as on AKS and GKE. To keep installing the driver on an
          image of your own, set the pool''s ``owners: {driver: gpufleet}``. See `Nodes
          made from an image <docs/drivers.md#nodes-made-from-an-image>`__.'
        - 'Changed default - on a managed GPU pool of AKS, ``site`` runs the collection''s
          exporter beside AKS''s, so that metrics name their pods. To keep only AKS''s,
          set the pool''s ``owners: {exporter: external}``.'
        - Changed default - the API client chooses its proxy as kubectl does. ``NO_PROXY``
          no longer overrides the kubeconfig's ``proxy-url``, and ``ALL_PROXY`` is
          ignored. See `Proxies <docs/access.md#proxies-and-tls>`__.
        - Checks - ``verify`` can fail on a fleet that passed. It now finds narrow
          PCIe links (``gpu.pcie``), InfiniBand and RoCE ports that are down or slow
          (``node.rdma``), worn memory (``gpu.retired_pages``), NVLinks that are down
          on all GPUs (``gpu.nvlink``), and GPU faults that the cloud reports (``node.conditions``).
          ``gpu.xid`` also fails on XIDs 109 and 151, on a fatal SXid, and when the
          driver asks for a reset or a reboot. Repair the node, or `waive the check
          <docs/verify.md#your-own-checks-and-waivers>`__.
        - Checks - ``verify`` now fails on an object of the collection that someone
          changed or removed (``node.objects``, ``tenant.namespace``), a node that
          has left its pool's selector (``node.pool``), a broken Grafana data source
          (``monitoring.grafana``), and a GPU that both a device plugin and DRA offer
          (``plugin.exclusive``).
        - Checks - ``verify`` warns if Prometheus has no Alertmanager (``monitoring.alerts``),
          **as in every fleet with the default settings**. `Name a receiver <docs/receivers.md>`__,
          or set ``gpufleet_verify_alerts=none``. Other new warnings are ``gpu.uniform``,
          ``plugin.claims``, ``monitoring.pace``, ``monitoring.memory``, ``monitoring.disk``,
          and ``node.pool`` for a GPU node that no pool selects. Warnings fail the
          play only with ``gpufleet_verify_fail_on=warn``.
        - 'Checks - maintenance makes the new hardware checks too, so a node that
          fails one stays out of service. An XID, a narrow link or a dead port that
          the node had before the change only warns. ``node_maintenance`` with ``state=released``
          now refuses a node that fails its checks or is on hold: add ``force=true``
          to release it anyway. See `Maintenance <docs/maintenance.md#faults-from-before-a-change>`__.'
        - Images - if you run Prometheus 2 as the bundled Prometheus, keep its version
          in the image's tag, even beside a digest. Otherwise it gets a setting that
          only Prometheus 3 knows.
        - Images - if you use a mirror, add ``docker.io/library/python:3.13.15-slim-bookworm``,
          or name your copy in ``gpufleet_images.load``. The probe runs in that image,
          and no longer pulls DCGM's. If you set ``gpufleet_images.probe``, dcgmproftester
          stays the probe on whole GPUs. Receivers and the vendors' tests have `images
          of their own <docs/variables.md#images>`__.
        - Input - a run that changes anything refuses an empty ``gpufleet_only_nodes``
          or ``gpufleet_only_pools``, and ``node_pool`` refuses an empty ``only_nodes``.
          An empty value used to mean every node. Leave the variable out, or use ``default(omit)``.
          See `Scope <docs/input.md#scope>`__.
        - 'Input - these were ignored, and are now refused: an unknown variable that
          looks like a limit, such as ``gpufleet_teardown_only_pools``; a description,
          a limit or a context in a group that ``localhost`` is not in; a waiver of
          a check that does not exist; and a quota on a mistyped resource, such as
          ``nvidia.com/gpus``.'
        - Monitoring - if you add the files of ``reports/monitoring`` to your own
          Prometheus and Grafana, load the new ``scrape.yml``, ``rules.yml`` and dashboards
          together. The dashboards need the new series. For time before the new rules,
          they draw a GPU of unknown use as idle.
        - 'Monitoring - no alert fires for a node that is quarantined or drained for
          maintenance, even if that maintenance has failed. ``verify`` reports such
          a node. ``GpuFatalXid`` pages for XIDs 109 and 151, and no longer for 144
          to 150. There are two new `alerts <docs/alerts.md>`__ to route: ``GpuXidMayBeFatal``
          and ``GpuNodeHeldBack``.'
        - Monitoring - where the bundled Prometheus scrapes only the collection's
          exporter, the raw ``DCGM_*`` series get `more labels <docs/series.md#two-sets-of-rules>`__.
          A ``rate`` over one of them starts anew at the upgrade. The recorded ``gpufleet:*``
          series keep their labels.
        - Output - many messages, alert texts and task names are reworded. Check ids,
          alert names and statuses are unchanged. Update any script that matches a
          message, or that passes a task's name to ``--start-at-task``.
        - 'Output - the verdict of ``verify``, the table of ``usage`` and each node''s
          outcome are printed once, after Ansible''s recap. With a JSON callback they
          go to standard error. The failing task has the verdict as its message only
          in a block with a ``rescue``. Elsewhere, read ``verify_result.verdict``.'
        - Output - two figures change. ``usage`` counts a device that is in use but
          names no pod as unknown, and not as unallocated. ``memory_used_mib`` of
          ``gpu_info`` and ``verify`` leaves out what the driver reserves, and is
          null on drivers before R510.
        - Ownership - ``site`` removes fields that others added to the collection's
          objects, such as a rule in a network policy or a variable on Grafana. To
          keep one, `allow its field manager <docs/ownership.md#keeping-a-field-that-you-added>`__
          before the first run.
        - Permissions - the NVIDIA device plugin runs privileged. Widen any admission
          policy that allowed it only ``SYS_ADMIN``.
        - Permissions - the auditor's role may now list workloads, roles, quotas,
          policies and DRA objects across the cluster, and read the collection's records
          of its objects, of running maintenance and of each GPU's history. It still cannot write, exec or
          read Secrets. If you keep a role of your own, compare it with ``extensions/auditor.yml``.
        - Permissions - the maintainer's role may now read pods' logs in ``gpufleet-system``.
          In ``gpufleet-monitoring`` it may exec, change the collection's own Secrets
          and send a test alert. It may also list ReplicaSets, Karpenter's NodePools
          and DRA objects, manage PodMonitors, PrometheusRules and ResourceClaimTemplates,
          and use OpenShift's ``privileged`` constraint. If you keep a role of your
          own, compare it with ``extensions/maintainer.yml``. See `Roles <docs/security.md#roles>`__.
        - Schedules - in AWX, running ``configure.yml`` again adds a weekly schedule
          for ``accept``, and switches it on. It tests only idle nodes and evicts
          nothing, but a node that fails stays cordoned. See `AWX's schedules <docs/awx.md#schedules>`__.
        - 'Stored data - there is nothing to migrate. The records in the cluster and
          on the nodes keep ``format: 1``, and a maintenance that 0.1.0 left unfinished
          can be resumed. Its reports, saved evidence and recorded series can still
          be read. The first ``site`` annotates and records the collection''s objects,
          and ``node.objects`` is ``skipped`` until then.'
        - Tenants - ``site`` refuses to replace a namespace's label or annotation
          that has another owner's value, unless the tenant has ``take_over``. It
          does not lower a quota below its use, unless you set ``gpufleet_quota_confirm``.
          See `Tenants <docs/tenants.md#lowering-a-quota>`__.
        - 'Tenants - placement and quotas cover more pods: those of HAMi, Volcano
          and KAI, and those with a DRA claim for a GPU. In the mode ``deny``, such
          a pod can now be refused. A GPU quota sets every GPU device class that it
          does not name to 0. See `the placement rules <docs/tenants.md#what-the-rules-check>`__
          and `GPU quotas <docs/tenants.md#gpu-quotas>`__.'
      bugfixes:
        - AKS - AKS Automatic, and a cluster that enforces Deployment Safeguards on
          the collection's namespaces, are refused before any write, with the ``az``
          command that fixes it.
        - AKS - ``site``, the canary and an image upgrade wait for the reboot that
          AKS gives each new MIG node. The device plugin offers no GPU on a node that
          is about to reboot, or whose GPUs AKS is still partitioning.
        - 'AKS - a cache that the node image cannot build is refused before the pool
          is created: one on several disks or with ``xfs`` on Azure Linux, and any
          on Azure Container Linux. ``time_slicing`` is refused on Azure Container
          Linux too.'
        - AKS - an upgrade takes a slot of the maintenance budget, and stops other
          runs when it fails. If another run has failed, it ends with the new outcome
          ``stopped``. A hold or someone else's cordon ends its wait for jobs at once.
        - AKS - on a managed GPU pool, no metric named its pod, so ``verify`` could
          not pass.
        - AKS - without eviction, an upgrade skips a pool while the agent of a Ready
          node is down, since a job could not be seen there. A new node that the autoscaler
          removes no longer fails the upgrade.
        - AMD - the device plugin stops offering a GPU that the exporter finds unhealthy.
          The two share ``/var/lib/amd-metrics-exporter`` on the node.
        - GKE - the DaemonSets get the quota that critical pods need there, and the
          agent and the exporter find the driver in ``/home/kubernetes/bin/nvidia``.
        - GPU Operator - a ConfigMap of yours whose name starts with ``gpufleet-``
          is no longer taken for the collection's.
        - GPU Operator - a MIG layout with compute instances under the strategy ``mixed``
          is refused, since the operator's plugin would advertise nothing.
        - GPU Operator - after installing it, ``site`` waits for a node whose driver
          pod is being replaced. The operator could lift that node's cordon in the
          middle of a MIG change.
        - GPU Operator - it no longer starts its change on a node that someone has
          uncordoned since the drain.
        - GPU Operator - the chart's node discovery tolerates the pools' taints, without
          which the operator saw no GPU there. The operator's pods tolerate the taint
          of an AKS Spot pool.
        - GPU Operator - with time slicing, each pod's load read 0. The operator's
          exporter now gets ``hostPID``, and ``teardown`` restores the earlier setting.
        - OpenShift - the accounts in ``gpufleet-system`` may use the constraint ``privileged``.
          Prometheus, Grafana and the probes no longer ask for a user id that ``restricted-v2``
          refuses.
        - access - API requests and commands on nodes could choose different proxies.
          Both now honour ``HTTPS_PROXY``, ``NO_PROXY``, ``proxy-url`` and a login
          in the proxy's URL.
        - access - an expired token runs the credential plugin once, and not once
          for each thread. A long list of nodes or pods no longer fails with 410 when
          etcd is compacted.
        - access - with ``kubernetes`` 36.0.0, the kubeconfig's token was not sent.
          On Python 3.13, a cluster whose certificates have no key identifiers, such
          as an older EKS cluster, was refused.
        - alerts - ``GpuFatalXid`` paged for XIDs 144 to 150, which are often harmless.
          They now raise the warning ``GpuXidMayBeFatal``, unless one replaces a fatal
          code. It missed XIDs 109 and 151, and now pages for them.
        - device_plugin - a restart takes a slot of the maintenance budget, stops
          at another run's failure, and stops other runs at its own. If cordoned or
          NotReady nodes have used up the budget, a plugin that works stays outdated.
          A restart no longer lifts another run's cordon, or fails on a node that
          leaves the cluster.
        - device_plugin - the plugin crashed on MIG nodes with container toolkit 1.18.0
          to 1.20.0.
        - driver - a package hold that you had set is no longer taken over by an upgrade,
          so ``teardown`` leaves it. The container runtime's files are restored in
          one step.
        - driver - a package repository that fails is named, with its answer. ``driver.version``
          was blamed for it.
        - driver - with apt, the compiler that built the kernel is installed too.
          The module failed to build for the 6.x kernels of Ubuntu 22.04.
        - driver, mig, nvme_cache - a node writes its record before the change. A
          full disk now fails first, and after a killed run ``teardown`` still finds
          the cache and restores the right MIG layout and runtime settings.
        - input - a variable that only ``localhost`` has now also applies to the nodes
          of a roll-out. The time to read a description no longer grows with tenants
          times pools.
        - maintenance - ``site`` and ``upgrade`` no longer resume or give back a node
          of ``maintain`` whose ``maintenance_reason`` is ``upgrade``.
        - maintenance - a cordon that someone set after lifting the collection's is
          no longer lifted when the node is given back. The collection's own cordon
          is no longer left behind when someone else's was lifted during the maintenance.
        - maintenance - a node that leaves the cluster, or is not Ready before its
          change, is skipped and no longer stops the roll-out.
        - maintenance - a pod is not evicted if a quota would refuse its replacement.
        - maintenance - a pod with a DRA claim for a GPU counts as a job before it
          has a process on the GPU, so it is evicted only on request. A claim for
          admin access, a compute domain or a network card no longer blocks a drain,
          and neither does NVIDIA's MPS server.
        - maintenance - an XID from before a change no longer fails that change, or
          rolls a driver back.
        - maintenance - check mode takes the budget into account, and tries the evictions
          by dry run. ``site --check`` no longer counts a change that would wait for
          a job.
        - maintenance - giving a node back no longer removes ``gpufleet/paused=no-driver``,
          or a pause that someone else set.
        - maintenance - your tasks are parsed before the first cordon. After a parser
          error, Ctrl-C or the loss of the only host, a changed node records the reason,
          and its device plugin is no longer left paused. ``delegate_to`` reaches
          a ``localhost`` that the inventory lists with no connection.
        - maintenance_info - ``nodes`` no longer reaches past ``gpufleet_only_pools``
          and ``gpufleet_only_nodes``. A node on hold is no longer listed as idle.
        - mig - a profile with two attributes, such as ``1g.24gb+me,gfx``, had the
          wrong resource name in ``verify`` and under the GPU Operator.
        - monitoring - Grafana 13.2 lost its Prometheus data source at start, and
          ``monitoring.grafana`` passed all the same. The check now asks the data
          source. Without the right to exec, it is ``skipped`` unless it finds a fault.
        - monitoring - a ``storage_size`` that Prometheus's volume cannot take gives
          a warning, and no longer fails the run.
        - monitoring - an exporter that serves TLS, such as that of EKS's CloudWatch
          add-on, is scraped, and read by ``verify``.
        - monitoring - the bundled Prometheus scrapes a workload whose metrics page
          has no Content-Type.
        - monitoring - the recorded series, the alerts and ``usage`` counted the GPU
          Operator's pods with admin access as holders of a GPU, and the DRA claim
          of a MIG slice as its whole card.
        - monitoring - the rules gave 1 for an absent value on VictoriaMetrics up
          to 1.105. Rules, dashboards and queries now also keep to the documented
          limits of Azure Monitor and Google's managed Prometheus. A long query is
          sent as a POST where the account may do so.
        - monitoring - under kube-prometheus, Prometheus could not list the pods in
          ``gpufleet-system``, and scraped no exporter. ``site`` now also warns where
          ``ignoreNamespaceSelectors`` or ``enforcedNamespaceLabel`` would break the
          scrape or the rules.
        - nvme_cache - a volume is no longer deleted under a pod that started during
          the run, or that mounts it through someone else's claim.
        - nvme_cache - on a node without xfsprogs, such as Azure Linux, the default
          file system failed.
        - placement - in the list of violators before ``deny``, a pod could be hidden
          by a workload whose name is a prefix of its own.
        - placement, verify - a policy's refusal that contains the word "cannot" was
          taken for a missing permission.
        - pools - a label change that would make a DaemonSet delete its pod waits
          for ``upgrade``, or for ``evict`` of ``node_pool``. That also holds on AKS,
          for a node that leaves its pool's selector, and with ``state=absent``. ``stranded_pods``
          includes the pods that select a changed label.
        - pools - a node without Python 3.9 runs as one with no agent, and ``site``
          says what it skips. Its device plugin used to wait 180 seconds, and then
          start with no configuration.
        - pools - the kubelet's root is found on k3s and MicroK8s. It was taken to
          be ``/var/lib/kubelet``.
        - pools - the stale GPU count of a node that is not Ready is no longer taken
          for someone else's device plugin. A plugin that keeps running under a taint
          which it does not tolerate still counts as the pool's. ``site`` warns when
          ``auto`` leaves a pool to another plugin.
        - probe - an image that lacks the probe's command no longer counts as a failure
          of the node, and no driver is rolled back for it.
        - probe - it could not start on a MIG slice. So ``site`` failed on an idle
          MIG pool, ``upgrade`` rolled back a good driver, and the AKS canary failed.
        - probe - on a vGPU it ran no CUDA, and maintenance reported that the node
          runs CUDA.
        - site - a pod that cannot start is explained by its latest failure. A passing
          one, such as a slow ConfigMap, could hide a missing host path.
        - site, teardown - an object or a pod that only carries the collection's labels
          is no longer pruned or taken over.
        - site, teardown, upgrade - a record that a later release wrote is refused
          before the first write.
        - teardown - a node that joined after the last run and is down keeps its agent,
          so that a later teardown can remove its layout and cache.
        - teardown - a volume claim, its volume and the cache behind it stay while
          an unfinished pod mounts the claim, even after its pool was renamed.
        - teardown - it holds its nodes' maintenance slots, and cordons a node while
          its layout, cache or runtime settings are removed. It never lifts someone
          else's cordon, and a node with ``gpufleet/hold`` keeps its layout and settings.
          One pool can be torn down while another is in maintenance.
        - teardown - the collection's labels stay where a GPU DaemonSet selects them
          by affinity, and pods that could not come back without them are listed.
        - tenants - HAMi's shares of a GPU's memory and cores no longer count as GPUs,
          and a quota no longer sets them to 0.
        - tenants - a namespace's label or annotation with another owner's value was
          overwritten. With ``take_over``, the old value is now recorded, and restored
          when the key or the tenant is removed.
        - upgrade - a GPU that had already failed cost the node's jobs, caused a rollback,
          and marked the new driver as failed. A node with worn memory or an overheating
          GPU is now skipped, and other earlier faults are not blamed on the change.
        - upgrade - findings on a node with ``gpufleet/hold`` are reported, and no
          longer fail the run. A node that joins during the run no longer fails it,
          and gets its ``NoExecute`` taint in the next run.
        - upgrade - the tenants' quotas get limits for a new MIG layout's resources
          before a node offers them.
        - usage - a device that was busy or allocated but named no pod was counted
          as unallocated. It is now unknown, with its energy and cost, and the run
          warns. ``unattributed_gpu_hours`` has these hours.
        - usage - a long window billed up to five minutes from before Prometheus's oldest
          data.
        - usage - the table's title claimed the whole window, also where the data starts
          later. It now starts at the oldest data.
        - usage - the chart and ``periods`` had empty periods before the oldest data,
          and too low a first bar. The table could show a small amount as 0.
        - verify - XIDs 144 to 150 fail only if their line in the kernel log says
          that they are fatal. XIDs 109 and 151 fail, and so does an XID 154 that
          demands a reset or a reboot. XIDs 80, 106 and 107 pass with a note. An XID
          that needed a reset only warns once the driver was reloaded, or has withdrawn
          its demand.
        - verify - ``gpu.nvlink`` failed healthy machines. A card with no bridge,
          such as an A40 or RTX A6000, now passes beside a bridged pair, and unequal
          links on a node with fewer than 8 V100s only warn.
        - verify - ``gpu.xid`` no longer passes beside a lost GPU, and the lost GPU's
          finding names its XID and PCI address.
        - verify - ``verify.html`` drew a GPU green if its metrics named the right
          pod, even with a hardware fault or unchecked health. A device now has the
          colour of its worst finding.
        - verify - a hardware slowdown that names no cause only warns. A DGX Station's
          display card is no longer expected to be advertised, or to be the pool's
          model.
        - verify - a node that has or had GPUs could be left out of the report. See
          `Which nodes <docs/verify.md#which-nodes>`__.
        - verify - for five minutes after an exporter and the bundled Prometheus restarted
          together, it said that the node was scraped twice.
        - verify - it no longer blames the pods of HAMi, Volcano and KAI, the MPS
          server, or a pod whose ``nvidia.com/gpu`` is served by DRA. ``attribution.allocator``
          lists the pods that the exporter cannot attribute.
        - verify - remedies no longer ask for a mount, a variable or a package that
          is already there, and no message says ``None``. If a check was skipped on
          only some nodes, the summary says where.
        - verify - under someone else's device plugin, ``plugin.allocatable`` judges
          each resource, and fails if the plugin has dropped a shared GPU.
        - verify - without the node agent, a GPU in use that names no pod was reported
          as idle. It is now unknown. Each missing permission has its own remedy, and
          is listed after the failures.
        - verify - where a maintenance has stopped a node's device plugin and exporter,
          it reports one failure of ``node.ready``, and not two failures ahead of
          their cause.
        - verify, gpu_info - the memory that the driver reserves was counted as used.
          An idle H100 now shows 0 MiB, as in ``nvidia-smi``, and not 480.
      major_changes:
        - Acceptance tests - the playbook ``accept`` `tests idle nodes under load
          <docs/acceptance.md>`__, compares each GPU's speed with its peers and its
          own history, and keeps a node that fails cordoned. It can also run `dcgmi
          diag and nccl-tests <docs/vendor-tests.md>`__. With a pool's ``acceptance.gate``,
          `a new node tests itself <docs/gate.md>`__ before it offers a GPU.
        - Alert delivery - with ``gpufleet_monitoring.receivers``, ``site`` `runs
          an Alertmanager <docs/receivers.md>`__ that sends to a webhook, Slack, Teams,
          PagerDuty or mail. ``gpufleet_verify_alerts=send`` proves that with a test
          alert.
        - DRA and other allocators - ``verify``, maintenance, placement and quotas
          work with `NVIDIA's DRA driver <docs/dra.md>`__, and with `HAMi, Volcano,
          KAI and MPS <docs/allocators.md>`__. ``gpufleet_gpu_resources`` names more
          resources that count as GPUs.
        - Failed GPUs - the playbooks ``diagnose``, ``quarantine`` and ``repair``
          `take a failed GPU from its support bundle back into service <docs/incidents.md>`__.
          ``repair`` resets the GPU, reboots the node or replaces an AKS machine,
          and then tests the node.
        - Hardware checks - ``verify`` `checks PCIe links, RDMA ports, NVSwitch errors
          and worn memory <docs/hardware.md>`__. It lists every GPU with its serial
          number in ``gpus.csv``, and reports a GPU that was swapped, or that is back
          in service after it was rejected.
        - Large fleets - Prometheus is `sized for the fleet, and can be sharded <docs/sizing.md>`__.
          The rules, the dashboards, ``usage`` and ``verify`` take `less time and
          memory <docs/benchmarks.md>`__.
        - 'Managed Prometheus - ``stack: auto`` finds `Azure Monitor''s managed Prometheus
          <docs/managed-stores.md>`__, and installs no second one. A bundled Prometheus
          that already runs stays. ``verify``, ``usage`` and ``diagnose`` sign in
          to the workspace.'
        - 'Plans - in check mode, ``site``, ``upgrade``, ``maintain`` and ``teardown``
          end with `a plan on one screen <docs/plan.md>`__: what will change, what
          that will disrupt, and what cannot be known yet. It is also written as ``plan.json``
          and ``plan.html``, and passed to AWX.'
      minor_changes:
        - AWX - there are job templates for ``accept``, ``diagnose``, ``quarantine``
          and ``repair``, and a workflow that repairs a node after approval.
        - access - the API server can be reached through an ``https://`` or ``socks5://``
          proxy. A credential plugin is run again when its token is refused or its
          client certificate expires.
        - all playbooks - a task that takes more than ten seconds says what it is
          waiting for, every 30 seconds, on standard error and in AWX's log.
        - all playbooks - an unknown ``gpufleet_*`` variable gets one warning for
          each run.
        - all playbooks - on Linux, each task on the controller takes about a second
          less.
        - dashboards - the graphs by node show ten nodes unless you raise "most nodes".
          The part of a card that is in no MIG slice counts as unallocated. The variable
          ``metric`` lists the names of the whole store, and not of one job.
        - documentation - the guides are rewritten, with `a tour <docs/tour.md>`__ and `a
          glossary <docs/glossary.md>`__. Each role has a README and a full argument
          spec, and ``make manual`` builds one searchable site. The modules and roles
          that are only steps of the playbooks are marked as internal, and keep working.
        - gpu_info - returns each GPU's ``inventory``, clocks, PCIe link, retired
          pages and ``health.recovery_action``.
        - maintenance - a cordoned node gets the annotations that keep the cluster
          autoscaler and Karpenter from deleting it. Each node's outcome names the
          pods that were evicted.
        - maintenance_info - the order lists GPU processes outside any pod, and says
          which nodes are left out and why.
        - node_maintenance - new options ``force``, ``builtin``, ``purpose`` and ``fail_at_exit``,
          and new return values ``findings``, ``gone`` and ``outcomes``.
        - node_pool - new option ``other_selectors``, and new return values ``deferred_labels``
          and ``deferred_removals``.
        - pools - ``power_limit_watts`` sets `a power limit <docs/power.md>`__ with
          no drain. It comes back after a reboot, and ``teardown`` restores the earlier
          one.
        - pools - a pool that selects a NodePool of Karpenter, or a node group of
          EKS, GKE or AKS, `may have no node <docs/pools.md#pools-with-no-node>`__.
        - site - a run prints a quarter fewer tasks.
        - site - with ``--diff``, a new file of more than 8,000 characters, such as
          a dashboard, is shown by its size and a digest.
        - site, upgrade - before a MIG layout changes, the run lists the pods and
          quotas that name a resource which will go.
        - site, upgrade - they try their pods by `a server-side dry run <docs/platforms.md#the-dry-run>`__
          before they create anything. A cluster that would refuse the pods gets one
          message with the fix. ``--skip-tags preflight`` leaves that out.
        - upgrade - a node is not drained for a ``NoExecute`` taint that evicts only
          pods which a label change ends anyway.
        - usage, verify - ``gpufleet_only_namespaces`` gives a team `its own bill
          <docs/usage.md#bill-a-team>`__ and `its own report <docs/verify.md#a-report-for-one-team>`__,
          with no other team's pods in any file.
        - verify - ``gpufleet_verify_baseline`` names an earlier ``verify.json``,
          and the report then says `what has changed <docs/verify.md#what-has-changed>`__.
          A report of 0.1.0 works as a baseline.
        - verify - a check in ``verify.json`` has the fields ``namespace`` and ``object``,
          for the tenant or the Kubernetes object that it is about.
        - verify - ``verify.html`` has `a table of nodes, and details for each device
          <docs/report.md>`__. The report pages work in dark mode, on a phone, in
          print and from the keyboard.
        - verify - ``verify.json`` has the new keys ``gpus``, ``nodes``, ``readings``,
          ``history`` and ``scope``. ``evidence.json`` has each XID's severity and
          time, and the cause and remedy of NVML's and amd-smi's errors.
        - verify - a failure on a node that a running maintenance is changing is a warning.
        - verify - hardware findings and alerts name the pods on the GPU, and give
          the command to run.
        - verify - the probe runs `the collection's own load <docs/verify.md#the-load>`__,
          which checks every result, does not run as root, and passes the Pod Security
          level ``restricted``. ``make test-gpu`` `runs it on a machine's own GPUs
          <docs/gpu-test.md>`__, with no cluster.
      release_summary: "This release tests GPUs under load, takes a failed GPU from\
        \ diagnosis back into service, and delivers alerts.\nIt shows a plan before\
        \ each change, and works with DRA and with larger fleets. It also corrects\
        \ wrong results of 0.1.0.\nMuch of it has run only on stand-ins: see `what\
        \ has been tested <docs/tested.md>`__.\n\nTo upgrade from 0.1.0, read the\
        \ porting guide below, and then follow these steps.\n\n1. Install the new\
        \ collection, and the Python packages of its ``requirements.txt``. If you\
        \ use an image mirror, add the probe's new image.\n2. Apply ``extensions/maintainer.yml``\
        \ and ``extensions/auditor.yml`` again, if you use those roles. Both have\
        \ new permissions.\n3. Run ``site --check``, and read the plan at the end.\n\
        4. Run ``site`` before any other playbook. It restarts the node agent, the\
        \ exporter, the device plugin, Prometheus and Grafana once.\n   It evicts\
        \ no job. It ends with ``verify``, whose new checks may find faults that 0.1.0\
        \ missed.\n5. Under the GPU Operator, run ``upgrade`` if ``site`` says that\
        \ a change is waiting.\n6. For AWX, update your copy of ``extensions/awx``,\
        \ rebuild the execution environment, and run ``configure.yml`` again.\n"
      security_fixes:
        - all modules - an error could quote the login or the query of a URL, and
          no longer does. A URL with a credential is refused wherever diffs and reports
          would show it.
        - monitoring - a credential in a query or a header of ``remote_write`` or
          ``alertmanagers`` was stored in a ConfigMap, and shown in diffs. It is now
          kept in the Secret ``prometheus-config``. **Change any such key.** See `Credentials
          <docs/monitoring.md#credentials>`__.
        - tenants - a rule that someone added to a tenant's network policy survived
          ``site``, and ``verify`` did not compare the rules. ``site`` now removes
          it, and ``tenant.namespace`` compares the whole quota, limit range and network
          policies.
    fragments:
      - 0.2.0.yml
    modules:
      - description: Take a support bundle of each named node, for a support ticket.
        name: diagnose
        namespace: ''
      - description: Summarise the acceptance tests of this run.
        name: fleet_acceptance
        namespace: ''
      - description: Set up the self\-test of new nodes, and apply its waivers.
        name: fleet_gate
        namespace: ''
      - description: List the pods and quotas that a new MIG layout breaks, and update
          the tenants' GPU quotas.
        name: fleet_layout
        namespace: ''
      - description: Apply the label changes that stop a DaemonSet's pod.
        name: fleet_marks
        namespace: ''
      - description: Give each GPU its pool's power limit.
        name: fleet_power
        namespace: ''
      - description: Plan the repair of the named nodes, and sum it up.
        name: fleet_repair
        namespace: ''
      - description: Parse files of tasks before a node is cordoned for them.
        name: maintenance_tasks_info
        namespace: ''
      - description: Test a drained node under load, and return it to service or keep
          it cordoned.
        name: node_acceptance
        namespace: ''
      - description: Repair a drained node with the least disruptive step that its
          faults need.
        name: node_repair
        namespace: ''
      - description: Collect what check mode predicts, and show it as one plan.
        name: plan_report
        namespace: ''
      - description: Check that the cluster would admit the fleet's pods and labels.
        name: preflight
        namespace: ''
      - description: Cordon GPU nodes at once, and keep them cordoned until they pass
          acceptance.
        name: quarantine
        namespace: ''
      - description: Print a result as plain lines at the end of the run.
        name: show_result
        namespace: ''
      - description: Give each node its steps in an upgrade.
        name: upgrade_info
        namespace: ''
    objects:
      playbook:
        - description: Test idle nodes under load, and keep those that fail cordoned.
          name: accept
          namespace: null
        - description: Write a node's support bundle.
          name: diagnose
          namespace: null
        - description: Take a node out of service until it is repaired.
          name: quarantine
          namespace: null
        - description: Reset, reboot or replace a failed node, and test it.
          name: repair
          namespace: null
      role:
        - description: Tests an idle node under load, and gives it back or keeps it
            out.
          name: acceptance
          namespace: null
        - description: Gives each GPU its pool's power limit.
          name: power
          namespace: null
        - description: Takes the mildest step that a node's faults need, and tests
            the node.
          name: repair
          namespace: null
    release_date: '2027-01-02'
  0.1.0:
    changes:
      release_summary: GPU pools on AKS and elsewhere, the device plugin, dcgm-exporter,
        Prometheus and Grafana; MIG and time slicing; driver and OS upgrades; NVMe
        caches; AMD pools; the GPU Operator; placement and tenants; dashboards, alerts
        and GPU-hours; safe maintenance and teardown; an AWX project; and verification
        of hardware, drivers, metrics and pod attribution.
    release_date: '2026-12-25'
