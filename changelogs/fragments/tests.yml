---
trivial:
  - CI runs on two labs, always with a roll-back, a killed run, two runs in one budget and a takeover from the first release. Other slow tests take turns.
  - Labs can share a cache, and one that rebuilds a part no longer removes the version that another is using.
