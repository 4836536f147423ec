# The build context is the repository's root:
#   docker build -f examples/shop/deploy/Dockerfile -t millrace-shop .
FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ ./examples/shop ./framework/cmd/millrace

# Alpine has the root certificates for TLS, and the wget of the health check.
FROM alpine:3.22
# Without DATABASE_URL or SMTP_URL, the shop writes to /shop/data.
RUN adduser -D -H -u 10001 shop && mkdir -p /shop/data && chown shop:shop /shop/data
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
WORKDIR /shop
ENV SHOP_ADDR=0.0.0.0:8080
EXPOSE 8080
# The start period covers the first boot of the broker and the database, which the shop waits for.
HEALTHCHECK --interval=5s --timeout=3s --start-period=2m \
  CMD wget -q -Y off -O /dev/null "http://127.0.0.1:${SHOP_ADDR##*:}/readyz"
ENTRYPOINT ["shop"]
CMD ["serve"]
