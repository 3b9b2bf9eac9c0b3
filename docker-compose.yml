name: nigra

services:
  # Any command, as in: docker compose run --rm nigra train all
  nigra:
    build: .
    profiles: [commands]
    volumes:
      - workspace:/workspace
      - ${NIGRA_EXTRACTS:-./examples}:/extracts:ro

  endpoint:
    build: .
    command: [serve, --host, 0.0.0.0]
    environment:
      NIGRA_TOKEN: ${NIGRA_TOKEN:?set NIGRA_TOKEN to a long random secret}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - workspace:/workspace
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ping')"]
      start_period: 60s
    restart: unless-stopped

volumes:
  workspace:
