---
# Each role's name is also its tag. Only what this run will make is tried.
fleet_roles_in_play: "{{ ansible_role_names | map('split', '.') | map('last') | difference(ansible_skip_tags) }}"
fleet_roles_by_tag: "{{ fleet_roles_in_play | intersect(ansible_run_tags) }}"
fleet_roles_that_run: "{{ fleet_roles_in_play if 'all' in ansible_run_tags else fleet_roles_by_tag }}"
