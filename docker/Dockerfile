# Every image, as a target: roles, trainer, triton and triton-gpu. The context is the repository's root.
ARG PYTHON_IMAGE=python:3.11-slim
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.12-py3

FROM ghcr.io/astral-sh/uv:0.14.0 AS uv

FROM ${PYTHON_IMAGE} AS build
COPY --from=uv /uv /usr/local/bin/uv
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy UV_TORCH_BACKEND=cpu
RUN python -m venv --without-pip /opt/clickwake
COPY . /source

FROM build AS build-roles
RUN --mount=type=cache,target=/root/.cache/uv /source/docker/install roles /opt/clickwake/bin/python

FROM build AS build-trainer
RUN --mount=type=cache,target=/root/.cache/uv /source/docker/install trainer /opt/clickwake/bin/python

FROM ${PYTHON_IMAGE} AS runtime
# A new Docker volume takes its owner from the folder that it covers.
RUN useradd --uid 1000 --home-dir /tmp clickwake && install -d -o clickwake -g clickwake /data /keys /cache
ENV PATH=/opt/clickwake/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /tmp
USER 1000:1000
ENTRYPOINT ["clickwake"]

FROM runtime AS roles
COPY --from=build-roles /opt/clickwake /opt/clickwake
ENV OMP_NUM_THREADS=1

FROM runtime AS trainer
COPY --from=build-trainer /opt/clickwake /opt/clickwake

# The Python backend takes its packages from the first python3 on PATH, in some of NVIDIA's images a venv's.
FROM ${TRITON_IMAGE} AS triton
RUN --mount=from=uv,source=/uv,target=/usr/local/bin/uv --mount=target=/source \
    UV_BREAK_SYSTEM_PACKAGES=1 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 /source/docker/install triton "$(command -v python3)" \
    && mkdir /models
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba OMP_NUM_THREADS=1
USER 1000:1000

FROM triton AS triton-gpu
USER 0
RUN --mount=from=uv,source=/uv,target=/usr/local/bin/uv --mount=target=/source \
    UV_BREAK_SYSTEM_PACKAGES=1 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 NUMBA_CACHE_DIR=/root/numba \
    /source/docker/install triton-gpu "$(command -v python3)"
USER 1000:1000
