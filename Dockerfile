# Any base works that has Python 3.11 or newer as `python3`, with its venv module.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
# pip works from outside, so that the final image has no installer of ours.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/nrt
WORKDIR /src
COPY requirements/runtime.txt .
RUN /opt/pip/bin/pip --python /opt/nrt/bin/python install --no-cache-dir --no-compile --requirement runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY crds crds
COPY operator operator
RUN /opt/pip/bin/pip --python /opt/nrt/bin/python install --no-cache-dir --no-compile --no-deps . \
 && /opt/nrt/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/nrt/lib

FROM ${BASE_IMAGE}
# The root is read-only at run time, so whatever is not compiled now is compiled at every start. Slim bases ship the
# standard library without its byte code.
RUN python3 -m compileall -q -j 0 -x '/(tests?|site-packages|lib2to3)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/nrt /opt/nrt
ENV PATH=/opt/nrt/bin:$PATH
LABEL org.opencontainers.image.title=nrt-operator org.opencontainers.image.licenses=Apache-2.0
# The chart runs the agent, and only the agent, as root.
USER 65532:65532
ENTRYPOINT ["nrt"]
CMD ["--help"]
