"""How many seconds the API server is waited for, by default."""

from __future__ import annotations

# A wrong address is told soon.
FIRST_CONTACT = 8
# A control plane that has answered may be restarting.
OUTAGE = 120
