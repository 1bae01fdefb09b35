# Postgres, the admin app and two gateways behind nginx. docs/deployment.md says how to fill .env.
name: remit

x-gateway-url: &gateway-url https://${REMIT_HOST:?the name in your TLS certificate}:${REMIT_GATEWAY_PORT:-8470}
x-admin-url: &admin-url https://${REMIT_HOST:?the name in your TLS certificate}:${REMIT_ADMIN_PORT:-8471}

x-remit: &remit
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-runtime: &runtime
  REMIT_DATABASE_URL: postgresql://remit_app:${REMIT_RUNTIME_PASSWORD:?make one with openssl rand -hex 32}@postgres:5432/remit
  REMIT_SECRET_KEY: ${REMIT_SECRET_KEY:?make one with openssl rand -hex 32}
  # Only the proxy publishes a port, and its address is in one of these.
  REMIT_PROXIES: 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16
  REMIT_OUTBOUND_PROXY: ${REMIT_OUTBOUND_PROXY:-}
  REMIT_NO_PROXY: ${REMIT_NO_PROXY:-}

x-server: &server
  <<: *remit
  restart: unless-stopped
  stop_grace_period: 40s
  networks: [database, web]
  depends_on:
    migrate: {condition: service_completed_successfully}

x-gateway: &gateway
  <<: *server
  command: [serve, gateway, --host, 0.0.0.0, --port, "8470", --public-url, *gateway-url, --admin-url, *admin-url]
  environment: *runtime
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8470'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
    interval: 10s
    start_period: 150s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_DB: remit
      POSTGRES_USER: remit_owner
      POSTGRES_PASSWORD: ${REMIT_OWNER_PASSWORD:?make one with openssl rand -hex 32}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which the temporary server of a first start does not answer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, remit_owner, --dbname, remit]
      interval: 3s
      start_period: 60s

  # The only service that gets the owner's password. It ends before the others start.
  migrate:
    <<: *remit
    command: [migrate]
    environment:
      REMIT_DATABASE_URL: postgresql://remit_owner:${REMIT_OWNER_PASSWORD:?make one with openssl rand -hex 32}@postgres:5432/remit
      REMIT_RUNTIME_USER: remit_app
      REMIT_RUNTIME_PASSWORD: ${REMIT_RUNTIME_PASSWORD:?make one with openssl rand -hex 32}
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  admin:
    <<: *server
    command: [serve, admin, --host, 0.0.0.0, --port, "8471", --public-url, *admin-url, --gateway-url, *gateway-url]
    environment:
      <<: *runtime
      REMIT_OIDC_ISSUER: ${REMIT_OIDC_ISSUER:?your identity provider, see docs/people.md}
      REMIT_OIDC_CLIENT_ID: ${REMIT_OIDC_CLIENT_ID:?from your identity provider}
      REMIT_OIDC_CLIENT_SECRET: ${REMIT_OIDC_CLIENT_SECRET:-}
      REMIT_SCIM_TOKEN: ${REMIT_SCIM_TOKEN:-}
      REMIT_OIDC_SCOPES: ${REMIT_OIDC_SCOPES:-}
      REMIT_OIDC_ADMINS: ${REMIT_OIDC_ADMINS:?the address of the first administrator}
      REMIT_OIDC_AUDITORS: ${REMIT_OIDC_AUDITORS:-}
      REMIT_OIDC_MEMBERS: ${REMIT_OIDC_MEMBERS:-}
    volumes: ["admin:/var/lib/remit"]
    healthcheck:
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8471'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
      interval: 10s
      start_period: 60s

  gateway-1:
    <<: *gateway
    volumes: ["gateway-1:/var/lib/remit"]

  gateway-2:
    <<: *gateway
    volumes: ["gateway-2:/var/lib/remit"]

  proxy:
    image: nginx:1.28-alpine
    restart: unless-stopped
    ports: ["${REMIT_GATEWAY_PORT:-8470}:8470", "${REMIT_ADMIN_PORT:-8471}:8471"]
    networks: [web]
    volumes: ["./deploy/nginx.conf:/etc/nginx/nginx.conf:ro"]
    secrets: [tls_certificate, tls_key]
    # nginx looks their addresses up once, so it restarts when one of them is replaced.
    depends_on:
      admin: {condition: service_healthy, restart: true}
      gateway-1: {condition: service_healthy, restart: true}
      gateway-2: {condition: service_healthy, restart: true}
    healthcheck:
      test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:8470/readyz"]
      interval: 10s

networks:
  database: {internal: true}
  web: {}

volumes:
  postgres: {}
  # Each of these holds that process's signed audit checkpoints.
  admin: {}
  gateway-1: {}
  gateway-2: {}

secrets:
  tls_certificate:
    file: ${REMIT_TLS_CERTIFICATE:?the path of a PEM certificate chain}
  tls_key:
    file: ${REMIT_TLS_KEY:?the path of its PEM key}
