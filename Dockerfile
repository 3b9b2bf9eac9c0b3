FROM python:3.14 AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/nigra uv sync --locked --no-dev --no-editable --extra postgres

FROM python:3.14-slim
COPY --from=build /opt/nigra /opt/nigra
# A new named volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 nigra && install --directory --owner nigra --mode 700 /workspace /artifacts
ENV PATH=/opt/nigra/bin:$PATH NIGRA_WORKSPACE=/workspace NUMBA_CACHE_DIR=/workspace/compiled
USER 1000
WORKDIR /workspace
ENTRYPOINT ["nigra"]
