version: "2"

run:
  # Paths below are relative to this file, also in the nested module.
  relative-path-mode: cfg
  allow-parallel-runners: true
  build-tags: [jaeger]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/millrace/millrace

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - testifylint
    - unconvert
    - unparam

  exclusions:
    presets:
      # Unchecked Close, Flush, print and os.Remove calls.
      - std-error-handling
    rules:
      # It hands statements and rows to its caller.
      - path: internal/groupcommit/tx\.go
        linters: [sqlclosecheck]

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      # Among them are the rules that ask for package and exported comments.
      enable-default-rules: true
      rules:
        # A handler has the shape of a method expression: its service comes first.
        - name: context-as-argument
          disabled: true

    # Imports run one way:
    #   examples > plugins and tracing > framework > internal mechanisms > driver
    # In lax mode an import passes unless it is denied, and the longer of an
    # allowed and a denied prefix wins.
    depguard:
      rules:
        driver:
          list-mode: lax
          files:
            - ${base-path}/framework/driver/**
            - "!$test"
          deny:
            - pkg: github.com/millrace/millrace
              desc: the driver interfaces import nothing of the project

        mechanisms:
          list-mode: lax
          files:
            - ${base-path}/internal/**
            - "!${base-path}/internal/bench/**"
            - "!${base-path}/internal/cli/**"
            - "!${base-path}/internal/faults/**"
            - "!${base-path}/internal/testenv/**"
            - "!${base-path}/internal/*test/**"
            - "!$test"
          allow:
            - github.com/millrace/millrace/framework/driver$
            - github.com/millrace/millrace/internal/
          deny:
            - pkg: github.com/millrace/millrace
              desc: a mechanism imports only framework/driver and other mechanisms

        framework:
          list-mode: lax
          files:
            - ${base-path}/framework/**
            - "!${base-path}/framework/cmd/**"
            - "!${base-path}/framework/drivertest/**"
            - "!${base-path}/framework/frameworktest/**"
            - "!$test"
          deny:
            - pkg: github.com/millrace/millrace/examples
              desc: examples sit above the framework
            - pkg: github.com/millrace/millrace/plugins
              desc: plugins sit above the framework
            - pkg: github.com/millrace/millrace/tracing
              desc: tracing sits above the framework

        light-framework:
          list-mode: lax
          files:
            - ${base-path}/framework/**
            - ${base-path}/internal/**
            - "!${base-path}/framework/cmd/**"
            - "!${base-path}/framework/drivertest/**"
            - "!${base-path}/framework/frameworktest/**"
            - "!${base-path}/internal/bench/**"
            - "!${base-path}/internal/cli/**"
            - "!${base-path}/internal/faults/**"
            - "!${base-path}/internal/testenv/**"
            - "!${base-path}/internal/*test/**"
            - "!$test"
          deny:
            - pkg: github.com/rabbitmq/
              desc: an AMQP client belongs in plugins/rabbitmq
            - pkg: github.com/ThreeDotsLabs/watermill-amqp
              desc: an AMQP client belongs in plugins/rabbitmq
            - pkg: modernc.org/sqlite
              desc: an SQL driver belongs in its store's plugin
            - pkg: github.com/jackc/
              desc: an SQL driver belongs in its store's plugin
            - pkg: github.com/lib/pq
              desc: an SQL driver belongs in its store's plugin
            - pkg: github.com/mattn/go-sqlite3
              desc: an SQL driver belongs in its store's plugin
            - pkg: go.opentelemetry.io/otel/exporters
              desc: an exporter belongs in tracing
            - pkg: github.com/prometheus/
              desc: an exporter belongs in tracing
            - pkg: github.com/millrace/millrace/internal/testenv
              desc: test tooling links the AMQP client
            - pkg: github.com/millrace/millrace/internal/faults
              desc: test tooling links the AMQP client

        plugins:
          list-mode: lax
          files:
            - ${base-path}/plugins/**
            - ${base-path}/tracing/**
            - "!$test"
          deny:
            - pkg: github.com/millrace/millrace/examples
              desc: examples sit above plugins and tracing

        shop-orders:
          list-mode: lax
          files:
            - ${base-path}/examples/shop/orders/**
            - "!$test"
          allow:
            - github.com/millrace/millrace/examples/shop/email/events$
            - github.com/millrace/millrace/examples/shop/internal
            - github.com/millrace/millrace/examples/shop/inventory/events$
            - github.com/millrace/millrace/examples/shop/orders
          deny: &other-modules
            - pkg: github.com/millrace/millrace/examples/
              desc: a business module imports only another's events package

        shop-inventory:
          list-mode: lax
          files:
            - ${base-path}/examples/shop/inventory/**
            - "!$test"
          allow:
            - github.com/millrace/millrace/examples/shop/email/events$
            - github.com/millrace/millrace/examples/shop/internal
            - github.com/millrace/millrace/examples/shop/inventory
            - github.com/millrace/millrace/examples/shop/orders/events$
          deny: *other-modules

        shop-email:
          list-mode: lax
          files:
            - ${base-path}/examples/shop/email/**
            - "!$test"
          allow:
            - github.com/millrace/millrace/examples/shop/email
            - github.com/millrace/millrace/examples/shop/internal
            - github.com/millrace/millrace/examples/shop/inventory/events$
            - github.com/millrace/millrace/examples/shop/orders/events$
          deny: *other-modules

        shop-fulfilment:
          list-mode: lax
          files:
            - ${base-path}/examples/shop/fulfilment/**
            - "!$test"
          allow:
            - github.com/millrace/millrace/examples/shop/fulfilment
            - github.com/millrace/millrace/examples/shop/internal
            - github.com/millrace/millrace/examples/shop/inventory/events$
            - github.com/millrace/millrace/examples/shop/orders/events$
          deny: *other-modules

        shop-sales:
          list-mode: lax
          files:
            - ${base-path}/examples/shop/sales/**
            - "!$test"
          allow:
            - github.com/millrace/millrace/examples/shop/internal
            - github.com/millrace/millrace/examples/shop/inventory/events$
            - github.com/millrace/millrace/examples/shop/orders/events$
            - github.com/millrace/millrace/examples/shop/sales
          deny: *other-modules
