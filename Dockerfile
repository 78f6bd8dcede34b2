# The image for every node of rayjob.yaml. It has never been built: see docs/cluster.md.
#     docker build --tag featsift .
FROM ubuntu:24.04

# KubeRay's probes call wget.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates libgomp1 make python3.12-venv wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/featsift
COPY pyproject.toml README.md LICENSE Makefile ./
COPY .ci/uv .ci/uv
COPY featsift featsift
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN make PYTHON=python3.12 .venv/bin/uv
# Add the packages that your model needs to this line.
RUN .ci/uv pip install --python .venv/bin/python --editable ".[cluster]" ray==2.61.0

# KubeRay may start a login shell, which must find these whatever it makes of PATH.
RUN ln -s /opt/featsift/.venv/bin/ray /opt/featsift/.venv/bin/featsift /usr/local/bin/
ENV PATH=/opt/featsift/.venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/ubuntu
