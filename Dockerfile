# landrace for Kubernetes or any other container host: docker build --tag landrace .
# torch's wheels bring CUDA with them, so the host needs only NVIDIA's driver.
FROM python:3.11-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY landrace /source/landrace
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -rf /source

RUN useradd --create-home --uid 1000 landrace
USER 1000
WORKDIR /home/landrace
# Without this file, Ray's head asks cloud metadata addresses where it is running.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0
CMD ["landrace", "--help"]
