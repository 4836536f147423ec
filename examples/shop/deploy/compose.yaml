# The shop as a service for each module, with all that it needs. The passwords are for a
# trial on one machine, so every port is published on loopback only.
name: millrace-shop

x-shop: &shop
  build:
    context: ../../..
    dockerfile: examples/shop/deploy/Dockerfile
  restart: unless-stopped
  # Running handlers get their whole timeout of 30 seconds.
  stop_grace_period: 40s
  # The shop waits for servers that are still booting.
  depends_on: [rabbitmq, postgres, mailpit, jaeger]

x-environment: &environment
  AMQP_URL: amqp://shop:shop@rabbitmq/
  PGPASSWORD: shop
  SMTP_URL: smtp://mailpit:1025
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

services:
  orders:
    <<: *shop
    command: [serve, --modules, orders]
    environment:
      <<: *environment
      DATABASE_URL: postgres://shop@postgres/orders?sslmode=disable
      OTEL_SERVICE_NAME: orders
    ports: ["127.0.0.1:8080:8080"]
    # A subscription gets the events from its first start on, so these come before any order.
    depends_on:
      inventory: {condition: service_healthy}
      email: {condition: service_healthy}
      fulfilment: {condition: service_healthy}

  inventory:
    <<: *shop
    command: [serve, --modules, inventory]
    environment:
      <<: *environment
      DATABASE_URL: postgres://shop@postgres/inventory?sslmode=disable
      OTEL_SERVICE_NAME: inventory
    ports: ["127.0.0.1:8082:8080"]

  email:
    <<: *shop
    command: [serve, --modules, email]
    environment:
      <<: *environment
      DATABASE_URL: postgres://shop@postgres/email?sslmode=disable
      OTEL_SERVICE_NAME: email

  sales:
    <<: *shop
    command: [serve, --modules, sales]
    environment:
      <<: *environment
      DATABASE_URL: postgres://shop@postgres/sales?sslmode=disable
      OTEL_SERVICE_NAME: sales
    ports: ["127.0.0.1:8085:8080"]

  fulfilment:
    <<: *shop
    command: [serve, --modules, fulfilment]
    environment:
      <<: *environment
      DATABASE_URL: postgres://shop@postgres/fulfilment?sslmode=disable
      OTEL_SERVICE_NAME: fulfilment

  dashboard:
    <<: *shop
    entrypoint: [millrace, dashboard]
    command:
      - --addr=0.0.0.0:8081
      - --store=orders=postgres://shop@postgres/orders?sslmode=disable
      - --store=inventory=postgres://shop@postgres/inventory?sslmode=disable
      - --store=email=postgres://shop@postgres/email?sslmode=disable
      - --store=sales=postgres://shop@postgres/sales?sslmode=disable
      - --store=fulfilment=postgres://shop@postgres/fulfilment?sslmode=disable
    environment:
      <<: *environment
      DASHBOARD_TOKEN: ${DASHBOARD_TOKEN:-millrace-shop-trial}
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8081/static/app.css"]
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      orders: {condition: service_healthy}
      sales: {condition: service_healthy}

  rabbitmq:
    image: rabbitmq:4-management
    # RabbitMQ keeps its data under the node's name, so with another hostname it starts empty.
    hostname: rabbitmq
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: shop
      RABBITMQ_DEFAULT_PASS: shop
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    # Each service takes up to 18 connections, and the dashboard some for each store.
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: shop
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      # From version 18 the data is in 18/docker below this folder, and no longer in data.
      - postgres:/var/lib/postgresql
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro

  mailpit:
    image: axllent/mailpit:v1.30.1
    restart: unless-stopped
    ports: ["127.0.0.1:8025:8025"]

  jaeger:
    image: jaegertracing/jaeger:2.15.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../../tracing/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_USER: shop
      GF_SECURITY_ADMIN_PASSWORD: shop
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/millrace.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/millrace.yml:ro
      - ../../../tracing/grafana/millrace.json:/etc/grafana/dashboards/millrace.json:ro

volumes:
  rabbitmq:
  postgres:
  prometheus:
