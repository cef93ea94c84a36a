# One image for Ray's nodes, the MLflow server and `automator serve`. From the project's folder:
#   docker build --file deploy/Dockerfile --tag ensemble-automator:0.1.0 .
FROM python:3.14-slim AS build
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends g++ swig
WORKDIR /project
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint constraints.txt '.[box2d,pretrained]'

FROM python:3.14-slim
# LightGBM needs OpenMP, and KubeRay's health probes need wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends libgomp1 wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray
COPY --from=build /opt/venv /opt/venv
# KubeRay starts Ray in a login shell, which resets PATH.
RUN printf 'PATH=/opt/venv/bin:%s\n' "$PATH" >/etc/profile.d/venv.sh
ENV PATH=/opt/venv/bin:$PATH \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""
USER 1000
WORKDIR /home/ray
# Without this file, a Ray head asks cloud metadata addresses who its provider is.
RUN printf 'provider:\n  type: local\n' >ray_bootstrap_config.yaml
CMD ["automator", "--help"]
