---
scenario:
  test_sequence: [destroy, create, prepare, converge, side_effect, verify, destroy]
