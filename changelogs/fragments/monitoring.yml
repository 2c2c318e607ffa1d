---
bugfixes:
  - >-
    Grafana 13.2 keeps its Prometheus data source. It lost it at start, when it tried to update the plugin on its read-only root.
  - >-
    ``monitoring.grafana`` passes only where Grafana's data source is healthy. Asking needs ``pods/exec`` in ``gpufleet-monitoring``, so apply
    ``extensions/maintainer.yml`` again. Without that right, as for the auditor, the check is ``skipped`` unless it finds a fault.
  - >-
    A Prometheus Operator's Prometheus may list the pods in ``gpufleet-system``. Under kube-prometheus it could not, and scraped no exporter.
  - >-
    ``site`` warns, with the fix, where ``ignoreNamespaceSelectors`` keeps your Prometheus from the exporter, or where ``enforcedNamespaceLabel``
    spoils the rules. ``monitoring.rules`` warns of an enforced ``namespace`` too.
  - >-
    Another's exporter that serves TLS, as that of EKS's CloudWatch add-on does, is read by ``verify`` and scraped by our jobs.
  - >-
    On a managed GPU pool of AKS, metrics name their pods and ``verify`` can pass. The next ``site`` runs our exporter there, beside AKS's and without
    the profiling counters. Set ``owners.exporter`` to ``external`` to keep AKS's alone.
  - >-
    On OpenShift, Prometheus and Grafana ask for no fixed user id, which ``restricted-v2`` refuses.
minor_changes:
  - >-
    The maintainer's role may make the PodMonitor and the PrometheusRule for a Prometheus Operator's stack.
