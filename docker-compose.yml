name: nigra

x-image: &image
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Nigra sets these for itself; the libraries' own commands need telling.
x-offline: &offline
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  MLFLOW_ENABLE_AI_GATEWAY: "false"
  MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
  MLFLOW_DISABLE_AGENT_HINT: "1"
  MLFLOW_ALLOW_PICKLE_DESERIALIZATION: "false"
  MLFLOW_UV_AUTO_DETECT: "false"
  MLFLOW_LOG_UV_FILES: "false"

x-client: &client
  <<: *image
  environment: &settings
    NIGRA_TOKEN: ${NIGRA_TOKEN:?set NIGRA_TOKEN to a long random secret}
    NIGRA_MLFLOW_URI: http://mlflow:5000
    NIGRA_PREFECT_URL: http://prefect:4200/api
    NIGRA_DASK_SCHEDULER: ${NIGRA_DASK_SCHEDULER:-}
    NIGRA_INBOX: /extracts
    PREFECT_API_AUTH_STRING: nigra:${NIGRA_TOKEN}
  volumes:
    - workspace:/workspace
    - ${NIGRA_EXTRACTS:?set NIGRA_EXTRACTS to the folder where downloads land}:/extracts:ro
  depends_on:
    mlflow: { condition: service_healthy }
    prefect: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: nigra
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a long random secret of letters and digits}
    configs:
      - { source: databases, target: /docker-entrypoint-initdb.d/databases.sql }
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, nigra]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  mlflow:
    <<: *image
    entrypoint: [mlflow, server]
    command:
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --artifacts-destination=/artifacts
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *offline
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://nigra@postgres:5432/mlflow
      PGPASSWORD: ${POSTGRES_PASSWORD}
    ports:
      - 127.0.0.1:5000:5000
    volumes:
      - artifacts:/artifacts
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:5000/health').raise_for_status()"]
      start_period: 120s

  prefect:
    <<: *image
    entrypoint: [prefect, server, start]
    command: [--host=0.0.0.0, --port=4200]
    environment:
      <<: *offline
      PREFECT_HOME: /home/nigra/prefect
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://nigra@postgres:5432/prefect
      PGPASSWORD: ${POSTGRES_PASSWORD}
      PREFECT_SERVER_API_AUTH_STRING: nigra:${NIGRA_TOKEN}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/nigra/ui
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      start_period: 120s

  scheduler:
    <<: *client
    command: [schedule, "--cron=${NIGRA_CRON:-0 2 * * *}", "--timezone=${NIGRA_TIMEZONE:-UTC}"]
    environment:
      <<: *settings
      # Prefect's runner says here whether it still polls for work.
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8080"
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8080/health').raise_for_status()"]
      start_period: 120s

  endpoint:
    <<: *client
    command: [serve, --host=0.0.0.0, --port=8000]
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - workspace:/workspace
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/ping').raise_for_status()"]
      start_period: 120s

  # Any command, as in: docker compose run --rm nigra models
  nigra:
    <<: *client
    profiles: [commands]
    restart: "no"

  # Whoever reaches a Dask scheduler can run code on its workers, so it publishes no port.
  dask-scheduler:
    <<: *image
    profiles: [dask]
    entrypoint: [dask, scheduler]
    command: [--host=0.0.0.0, --port=8786, --no-dashboard, --dashboard-address=127.0.0.1:8787]
    environment: *offline
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8787/health').raise_for_status()"]
      start_period: 60s

  dask-worker:
    <<: *image
    profiles: [dask]
    entrypoint: [dask, worker]
    command: ["tcp://dask-scheduler:8786", --no-dashboard, --dashboard-address=127.0.0.1:8788]
    environment: *offline
    deploy: { replicas: 2 }
    depends_on:
      dask-scheduler: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8788/health').raise_for_status()"]
      start_period: 60s

configs:
  databases:
    content: CREATE DATABASE prefect;

volumes:
  artifacts:
  postgres:
  workspace:
