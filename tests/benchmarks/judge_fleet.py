"""How long parsing and judging take for 1,000 nodes of 56 held devices each, with every default counter on their pages."""

import resource
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from ansible_collections.gpufleet.cluster.plugins.module_utils._metrics import counters, scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import judge

from tests.support.evidence import evidence, page

NODES = 1000
held = [[f"pod-{index}"] for index in range(56)]
whole_page = page(held, dict.fromkeys((counter.name for counter in counters.DEFAULTS), 1), sliced=True)
one_node = evidence(held, sliced=True)

for name, work in (("parse", lambda: scrape.parse(whole_page)), ("judge", lambda: judge.node(one_node))):
    started = time.perf_counter()
    results = [work() for _ in range(NODES)]
    print(f"{name}: {time.perf_counter() - started:.1f} s")
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB")
