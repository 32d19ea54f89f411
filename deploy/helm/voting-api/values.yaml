image:
  repository: voting-api # build deploy/Dockerfile, and push it to your own registry
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
port: 8080

nats:
  url: nats://nats:4222
  # A Secret whose keys are mounted as files. Each setting below names one of its keys.
  secretName: ""
  credsKey: "" # NATS_CREDS
  nkeyKey: "" # NATS_NKEY
  certKey: "" # NATS_CERT
  keyKey: "" # NATS_KEY
  caKey: "" # NATS_CA

# Settings that are not secret, by variable name. docs/reference.md lists them.
env: {}
#   INVITES_ENABLED: true

# Secret settings, by reference. The chart never holds a secret's value.
secretEnv: {}
#   ITX_CLIENT_PRIVATE_KEY: {name: voting-itx, key: private-key}

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {cpu: 500m, memory: 512Mi}

# The service exits within 35 seconds of SIGTERM.
terminationGracePeriodSeconds: 45

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Both need the Prometheus operator's resource definitions.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
