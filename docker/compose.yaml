# docs/scaling.md has the steps. Settings come from .env, beside this file.
name: escnas

x-escnas: &escnas
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    ESCNAS_PUBLIC_URL: https://${ESCNAS_DOMAIN:?Set ESCNAS_DOMAIN in .env}
    ESCNAS_SECRET_KEY: ${ESCNAS_SECRET_KEY:?Set ESCNAS_SECRET_KEY in .env}
    DATABASE_URL: postgres://escnas:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres:5432/escnas
    REDIS_URL: redis://redis:6379
    # Only the proxy can reach them, and it overwrites these headers.
    FORWARDED_ALLOW_IPS: "*"
  volumes:
    - files:/data/files # unused once ESCNAS_S3_BUCKET is set
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-timing: &timing
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

x-worker: &worker
  <<: *escnas
  healthcheck:
    <<: *timing
    test: [CMD-SHELL, 'find "$$ESCNAS_DATA_DIR/scratch/alive" -mmin -1 | grep -q .']

services:
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      ESCNAS_DOMAIN: ${ESCNAS_DOMAIN}
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data
    depends_on:
      web: { condition: service_healthy }
    healthcheck:
      <<: *timing
      test: [CMD, wget, -qO-, "http://127.0.0.1:2020"]

  web:
    <<: *escnas
    command: [serve, --host, 0.0.0.0, --no-workers]
    deploy:
      replicas: 2
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  short:
    <<: *worker
    command: [worker, short]

  training:
    <<: *worker
    command: [worker, training]

  gpu:
    <<: *worker
    profiles: [gpu]
    command: [worker, training]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: escnas
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, escnas]

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that must last.
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *timing
      test: [CMD, redis-cli, ping]

volumes:
  certificates:
  database:
  files:
