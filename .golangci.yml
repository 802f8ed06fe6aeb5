version: "2"

linters:
  default: none
  enable: [depguard, errcheck, errorlint, govet, ineffassign, nolintlint, revive, staticcheck, unused]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disable-stuttering-check]
        - name: package-comments
    depguard:
      rules:
        testcontainers:
          files: ["$all", "!${base-path}/internal/testing/pgtest/container/*.go"]
          deny:
            - { pkg: github.com/testcontainers, desc: only the test fixture's container program links it }
        fixtures:
          files: ["$all", "!${base-path}/tests/**", "!${base-path}/internal/testing/pgtest/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/internal/testing/pgtest, desc: only tests may use the fixtures }
        library:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/examples/**", "!${base-path}/tests/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/cmd, desc: imports point down }
            - { pkg: github.com/spf13, desc: the library does not link the command line's dependencies }
            - { pkg: github.com/schollz/progressbar, desc: the library does not link the command line's dependencies }
            - { pkg: github.com/parquet-go, desc: the library does not link the command line's dependencies }
        prometheus:
          files: ["$all", "!${base-path}/cmd/**", "!${base-path}/recorder/promrecorder/**", "!$test"]
          deny:
            - { pkg: github.com/prometheus, desc: a game links it only by importing promrecorder }
            - { pkg: github.com/worldstore/worldstore/recorder/promrecorder, desc: a game links it only by importing it }
        # The layers of docs/architecture.md, from the bottom. Each lists what it may import of this module.
        base:
          list-mode: lax
          files: ["${base-path}/internal/base/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
          deny: &down-and-no-database
            - { pkg: github.com/worldstore/worldstore/, desc: imports point down }
            - { pkg: github.com/jackc/pgx, desc: this layer knows no database }
        values:
          list-mode: lax
          files: ["${base-path}/ecs/**", "${base-path}/internal/delta/**", "${base-path}/internal/jq/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/ecs
          deny: *down-and-no-database
        upcast:
          list-mode: lax
          files: ["${base-path}/upcast/*.go", "${base-path}/internal/erase/**", "${base-path}/internal/private/**", "${base-path}/internal/read/selector/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/internal/erase
            - github.com/worldstore/worldstore/internal/jq
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/upcast
          deny: *down-and-no-database
        postgres:
          list-mode: lax
          files: ["${base-path}/internal/postgres/**", "${base-path}/internal/dbsqlc/**", "${base-path}/migrations/**", "${base-path}/localdb/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/postgres/
            - github.com/worldstore/worldstore/migrations
          deny: &down
            - { pkg: github.com/worldstore/worldstore/, desc: imports point down }
        layout:
          list-mode: lax
          files: ["${base-path}/eventstore/internal/layout/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/erase
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore/internal/layout/
          deny: *down
        eventstore:
          list-mode: lax
          files: ["${base-path}/eventstore/*.go", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/erase
            - github.com/worldstore/worldstore/internal/postgres/
            - github.com/worldstore/worldstore/internal/dbsqlc
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore/
            - github.com/worldstore/worldstore/migrations
          deny: *down
        read:
          list-mode: lax
          files: ["${base-path}/internal/read/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/internal/jq
            - github.com/worldstore/worldstore/internal/read
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore
            - github.com/worldstore/worldstore/upcast
          deny: *down
        projection:
          list-mode: lax
          files: ["${base-path}/projection/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/internal/jq
            - github.com/worldstore/worldstore/internal/read
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore
            - github.com/worldstore/worldstore/upcast
            - github.com/worldstore/worldstore/internal/postgres/
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/projection/
          deny: *down
        edit:
          list-mode: lax
          files: ["${base-path}/recorder/internal/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/erase
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/internal/read
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore
            - github.com/worldstore/worldstore/upcast
          deny: *down
        recorder:
          list-mode: lax
          files: ["${base-path}/recorder/**", "!$test"]
          allow:
            - github.com/worldstore/worldstore/internal/base/
            - github.com/worldstore/worldstore/internal/erase
            - github.com/worldstore/worldstore/internal/private
            - github.com/worldstore/worldstore/internal/delta
            - github.com/worldstore/worldstore/internal/read
            - github.com/worldstore/worldstore/ecs
            - github.com/worldstore/worldstore/eventstore
            - github.com/worldstore/worldstore/upcast
            - github.com/worldstore/worldstore/internal/postgres/
            - github.com/worldstore/worldstore/projection
            - github.com/worldstore/worldstore/recorder
          deny: *down
        ops:
          files: ["${base-path}/cmd/worldctl/internal/ops/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/cmd/worldctl/cli, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/cmd/worldctl/internal/server, desc: imports point down }
            - { pkg: github.com/spf13, desc: an operation serves both the command line and HTTP }
            - { pkg: net/http, desc: an operation serves both the command line and HTTP }
  exclusions:
    generated: strict
    presets: [std-error-handling]
    rules:
      # A deferred clean-up in a test or an example has nobody to report to.
      - { linters: [errcheck], path: _test\.go$, source: '^\s*defer ' }
    paths: [node_modules]

formatters:
  enable: [gofumpt]
  exclusions:
    generated: strict
    paths: [node_modules]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
