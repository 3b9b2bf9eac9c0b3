FROM python:3.12 AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/nigra uv sync --locked --no-dev --no-editable --extra postgres

FROM python:3.12-slim
COPY --from=build /opt/nigra /opt/nigra
RUN useradd --create-home --uid 1000 nigra && install --directory --owner nigra --mode 700 /workspace
ENV PATH=/opt/nigra/bin:$PATH NIGRA_WORKSPACE=/workspace NUMBA_CACHE_DIR=/workspace/compiled
USER nigra
WORKDIR /workspace
ENTRYPOINT ["nigra"]
