# The image holds a wheel and no compiler, so it runs on any CPU of its architecture.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
WORKDIR /src
COPY . .
RUN make wheel

# To use a wheel that you have already: docker build --build-context wheel=dist .
FROM scratch AS wheel
COPY --from=build /src/dist /

FROM ${BASE}
RUN --mount=from=wheel,target=/wheel \
    python3 -m venv /opt/reame \
    && /opt/reame/bin/pip install --no-cache-dir "$(echo /wheel/*.whl)[documents,fleet,tables]" \
    && useradd --uid 10001 --home-dir /data --create-home reame
USER 10001
ENV PATH=/opt/reame/bin:$PATH REAME_HOME=/data
WORKDIR /data
VOLUME /data
EXPOSE 8080
# The first start fetches the model before it listens.
HEALTHCHECK --start-period=15m CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["reame"]
# Beyond loopback the server needs a key: docker run -e REAME_API_KEY=SECRET -p 127.0.0.1:8080:8080 -v reame:/data IMAGE
CMD ["run", "qwen2.5-1.5b", "--serve", "--host", "0.0.0.0"]
