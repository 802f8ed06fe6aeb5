# worldctl serve, for a PostgreSQL given by WORLDSTORE_URL. docs/http.md says how to run it.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /worldctl ./cmd/worldctl

FROM alpine:3
COPY --from=build /worldctl /usr/local/bin/worldctl
USER nobody
EXPOSE 7411
HEALTHCHECK --interval=5s --timeout=3s CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:7411/healthz"]
ENTRYPOINT ["worldctl"]
# Not loopback, so it refuses to start without WORLDSTORE_TOKEN or WORLDSTORE_READ_TOKEN.
CMD ["serve", "--listen", ":7411"]
