# For a job on a CI runner: the runner's own credentials are guarded too.
version: 1
extends: default
rules:
  - id: cred.ci-runner
    title: The CI runner's credentials
    file:
      - "{~,~/actions-runner,~/runners/*,/actions-runner,/opt/actions-runner}/.credentials{,_rsaparams}"
      - "{/etc/gitlab-runner,~/.gitlab-runner}/config.toml"
      - "{/etc/buildkite-agent,~/.buildkite-agent}/buildkite-agent.cfg"
      - /var/{lib/jenkins,jenkins_home}/{secrets,credentials.xml}
    severity: critical
    attack: T1552.001

  # What a step writes here reaches the job's later steps, outside the session.
  - id: persist.ci-steps
    title: A later step's environment
    file: ["**/_runner_file_commands/{set_env_*,add_path_*}"]
    access: [write]
    action: alert
    severity: medium
    attack: T1546
