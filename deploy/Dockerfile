# From the repo's root: docker build -f deploy/Dockerfile -t fsc .
FROM python:3.14-slim

# `dbt deps` needs git, and tini reaps the processes that a killed run leaves behind.
RUN apt-get update && apt-get install -y --no-install-recommends git tini && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home fsc && install -d -o fsc -g fsc -m 700 /var/lib/fsc

WORKDIR /src
COPY pyproject.toml requirements.txt README.md ./
COPY fsc_orchestration fsc_orchestration
COPY dbt_project dbt_project
RUN python -m pip install --no-cache-dir --constraint requirements.txt ".[snowflake]"

ENV FSC_CONFIG=/etc/fsc/fsc.toml FSC_HOME=/var/lib/fsc FSC_LOG_FORMAT=json
USER 10001
WORKDIR /var/lib/fsc
VOLUME /var/lib/fsc
EXPOSE 3000
HEALTHCHECK --interval=15s --start-period=3m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:3000/healthz')"]
ENTRYPOINT ["tini", "--"]
CMD ["fsc", "serve", "--host", "0.0.0.0", "--port", "3000"]
