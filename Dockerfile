FROM python:3.14-slim
ARG EXTRAS
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source$EXTRAS" \
    && groupadd --gid 10001 phasecast \
    && useradd --create-home --uid 10001 --gid 10001 phasecast \
    && install --directory --owner phasecast /catalog /model
USER phasecast
ENV PHASECAST_LISTEN=0.0.0.0:8765
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/health', timeout=5)"]
ENTRYPOINT ["phasecast"]
CMD ["worker"]
