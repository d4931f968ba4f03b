# Targets: slim (only serves), gpu (trains with CUDA) and cpu (the default). See docs/deploy.md.
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
# A new volume takes its owner from the folder that it covers. /exchange is for compose.yaml's trainer.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/coralbot --shell /usr/sbin/nologin coralbot \
    && install -d -o coralbot -g coralbot -m 700 /var/lib/coralbot /exchange
# Settings, the App's key, the data folder and downloaded encoders all live here.
WORKDIR /var/lib/coralbot
VOLUME /var/lib/coralbot
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["coralbot"]
CMD ["serve", "--host=0.0.0.0"]

FROM base AS slim
RUN --mount=type=bind,target=/src pip install -c /src/constraints.txt /src
USER 10001:10001

FROM base AS gpu
RUN --mount=type=bind,target=/src pip install -c /src/constraints.txt "/src[train]"
USER 10001:10001

FROM base AS cpu
# git is for importing clones. Debian drops old versions from its archive, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
# First, or the train extra would bring several GB of CUDA. PyTorch's index may lack the pinned dependencies.
RUN --mount=type=bind,source=constraints.txt,target=/constraints.txt \
    pip install -c /constraints.txt --no-deps torch --index-url https://download.pytorch.org/whl/cpu
RUN --mount=type=bind,target=/src pip install -c /src/constraints.txt "/src[train]"
USER 10001:10001
