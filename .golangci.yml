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
    # cmd > savefile > recorder > projection > eventstore, upcast > ecs, localdb, migrations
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
        recorder:
          files: ["${base-path}/recorder/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
        projection:
          files: ["${base-path}/projection/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/recorder, desc: imports point down }
        eventstore:
          files: ["${base-path}/eventstore/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/recorder, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/projection, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/upcast, desc: the log holds a schema as opaque data }
            - { pkg: github.com/worldstore/worldstore/localdb, desc: the caller chooses the database }
        upcast:
          files: ["${base-path}/upcast/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/recorder, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/projection, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/eventstore, desc: imports point down }
            - { pkg: github.com/jackc/pgx, desc: this package knows no database }
        ecs:
          files: ["${base-path}/ecs/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/recorder, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/projection, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/eventstore, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/upcast, desc: imports point down }
            - { pkg: github.com/jackc/pgx, desc: this package knows no database }
        foundations:
          files: ["${base-path}/localdb/**", "${base-path}/migrations/**", "${base-path}/internal/dbsqlc/**", "${base-path}/internal/postgres/pgcluster/**", "${base-path}/internal/testing/pgtest/**", "!$test"]
          deny:
            - { pkg: github.com/worldstore/worldstore/savefile, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/recorder, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/projection, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/eventstore, desc: imports point down }
            - { pkg: github.com/worldstore/worldstore/upcast, desc: imports point down }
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
