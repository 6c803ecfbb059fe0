version: 1
signatures:
- id: model-store-down
  match: ["cannot reach {host} ... timed out", "STORE_E42"]
  hints: "store is slow"
  near: "fetching weights"
  unless: "retry succeeded"
  anywhere: "store client {version:[0-9.]+}"
  at_least: 2
  role: fault
  survivable: true
  not_in_warnings: true
  asynchronous: false
  severity: error
  certainty: verified
  families: [310P, A3]
  releases: ">=0.18,<0.24"
  explains: [weights-unreadable]
  source: our runbook
  en:
    title: "The model store does not answer[[: {host}]]"
    cause: It restarts at night.
    fix: Start again in ten minutes.
  zh:
    title: "模型仓库没有响应[[：{host}]]"
- id: weights-unreadable
  match: "weights could not be read"
  source: our runbook
  en: {title: The weights could not be read}
- id: libatb-missing
  match: "libatb.so: cannot open shared object file"
  source: our runbook
  en: {title: Our image lacks NNAL}
rules:
- id: release-not-approved
  severity: warning
  families: [310P]
  releases: ">=0.18,<0.19"
  versions: {torch: "<3"}
  source: our runbook
  en: {title: This release is not approved}
- id: buffer-too-small
  severity: warning
  variables: {HCCL_BUFFSIZE: "[0-9]{1,2}"}
  source: our runbook
  en: {title: The buffer is too small}
knock_on: ["the pod is being restarted"]
