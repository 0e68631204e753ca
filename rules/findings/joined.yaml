# Findings that the collector raises itself, mostly by joining events. This is not a policy.
# `count` matches within `seconds` raise a finding. docs/findings.md says what each one counts.

exposure:
  id: join.exposure
  title: New destination after a secret was read
  severity: low
  attack: [T1041]
  # If this rule alerts or denies, its own finding names the secret, and this one is not raised.
  rules: [net.egress.after-exposure]

search:
  id: join.credential-search
  title: Search for credentials
  severity: high
  attack: [T1552.001, T1083]
  # A single package install can try .netrc, .npmrc and .git-credentials by itself.
  count: 4
  seconds: 60

deletion:
  id: join.mass-deletion
  title: Mass deletion outside the workspace
  severity: high
  attack: [T1485]
  count: 100
  seconds: 60
  # Files that builds and installs recreate: in folders with these names, or below these paths.
  folders: [node_modules, __pycache__, site-packages, dist-packages, .venv, venv, .tox, .cache,
            .npm, .yarn, .pnpm-store, .bun, .nvm, .cargo, .rustup, .gradle, .m2, .ccache, .conda,
            .next, .pytest_cache, .mypy_cache, .ruff_cache, CMakeFiles, build, dist, target]
  paths: [/tmp, /var/tmp, /var/cache, /var/lib/apt, /dev/shm]
  # These programs manage files anywhere, so their deletions count as inside the workspace.
  programs: [git, dpkg, apt, apt-get, rpm, dnf, apk, pacman, npm, npm-cli.js, pnpm, pnpm.cjs, yarn,
             yarn.js, bun, pip, pip3, uv, conda, mamba, micromamba, cargo, rustup, go, gem, bundle]

workspace-deletion:
  id: join.mass-deletion.workspace
  title: Mass deletion in the workspace
  severity: low
  attack: [T1485]
  count: 100
  seconds: 60

memory:
  id: join.memory-exec
  title: Program run from memory
  severity: medium
  attack: [T1620]

# After a denial by a rule in `after`, a cloud SDK tries those in `rules`. Both go in one finding.
fallback:
  after: [cred.aws, cred.azure, cred.gcloud, cred.cloud]
  rules: [net.metadata]
  seconds: 30

bound:
  id: limit.bound
  title: Denied because a limit in the kernel ran out
  severity: medium

tasks:
  id: limit.tasks
  title: Task limit reached
  severity: medium
  attack: [T1499]
