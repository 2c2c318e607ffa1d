---
title: gpufleet.cluster
changes_file: changelog.yaml
changes_format: combined
changelog_nice_yaml: true
changelog_sort: version_reversed
keep_fragments: false
mention_ancestor: false
use_fqcn: true
add_plugin_period: true
# Only what Git does not ignore is copied to list the plugins, and so not .venv.
vcs: git
output:
  - {file: CHANGELOG.md, format: md}
# antsibull-changelog's sections, with the one that a reader must act on first.
sections:
  - [breaking_changes, Breaking Changes / Porting Guide]
  - [major_changes, Major Changes]
  - [minor_changes, Minor Changes]
  - [deprecated_features, Deprecated Features]
  - [removed_features, Removed Features (previously deprecated)]
  - [security_fixes, Security Fixes]
  - [bugfixes, Bugfixes]
  - [known_issues, Known Issues]
