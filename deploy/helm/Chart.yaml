apiVersion: v2
name: remit
description: Remit's gateways, admin app and migration, over an external Postgres
version: 0.2.0
