# Built from the repository's Dockerfile and pushed to your own registry.
image: ""
imagePullSecrets: []
# The https addresses at which your ingress serves the two Services.
gatewayUrl: ""
adminUrl: ""
# The networks of your ingress, whose X-Forwarded-For is believed. For example 10.42.0.0/16.
proxies: []

# The names of Secrets that you make. Each key becomes a variable.
secrets:
  # The owner's REMIT_DATABASE_URL, REMIT_RUNTIME_USER and REMIT_RUNTIME_PASSWORD.
  migrate: remit-migrate
  # The runtime role's REMIT_DATABASE_URL, and REMIT_SECRET_KEY.
  runtime: remit-runtime
  # REMIT_OIDC_ISSUER and the rest of the provider's settings, and perhaps REMIT_SCIM_TOKEN.
  admin: remit-admin

# More variables for the gateways and the admin app, such as REMIT_OUTBOUND_PROXY.
env: {}

gateway:
  replicas: 2
  resources: {requests: {cpu: "1", memory: 512Mi}}
admin:
  replicas: 1
  resources: {requests: {cpu: 100m, memory: 256Mi}}

# Each pod's volume, which holds its signed audit checkpoints.
storage:
  size: 1Gi
  className: ""
