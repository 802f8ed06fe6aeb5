version: "2"
sql:
  - engine: postgresql
    schema: [queries/schema, migrations]
    queries: queries
    gen:
      go:
        package: dbsqlc
        out: internal/dbsqlc
        sql_package: pgx/v5
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        emit_exact_table_names: true
        query_parameter_limit: 4
        overrides:
          - db_type: timestamptz
            go_type: time.Time
          - db_type: timestamptz
            nullable: true
            go_type: {import: time, type: Time, pointer: true}
  # The queries that know how history is encoded, which only package layout can import.
  - engine: postgresql
    schema: [queries/schema, migrations]
    queries: queries/layout
    gen:
      go:
        package: layoutsql
        out: eventstore/internal/layout/internal/layoutsql
        sql_package: pgx/v5
        emit_pointers_for_null_types: true
        omit_unused_structs: true
        emit_exact_table_names: true
        query_parameter_limit: 9
        overrides:
          - db_type: timestamptz
            go_type: time.Time
