FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/remit \
    && /opt/remit/bin/pip install --no-cache-dir --constraint requirements.lock ".[rego,analysis,otel]"

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home remit && install -d -o remit -m 700 /var/lib/remit
COPY --from=build /opt/remit /opt/remit
ENV PATH=/opt/remit/bin:$PATH REMIT_HOME=/var/lib/remit
USER 10001
EXPOSE 8470 8471
ENTRYPOINT ["remit"]
CMD ["--help"]
