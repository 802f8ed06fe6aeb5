// Package upcast carries saved values from the version of a game that wrote them
// to the version that reads them.
//
// A [Schema] lists the versions after the first, each with the steps that lead to
// it, and says where entity ids sit inside values. Steps run in order, each a pure
// function of what it sees, which for most is one entity. A value that no step touches keeps its bytes, and a component
// that the schema never mentions is carried along. The package uses no database:
// projection runs a schema when it loads, and recorder when a newer build first
// commits.
//
// By task:
//
//   - Read a schema file: [ReadFile], [Parse].
//   - Write a schema in Go: [New], with steps such as [RenameField] and [JQ].
//   - Write a step in Go: [Func], [EntityFunc]; make it known to schema files and
//     stored schemas with [Register].
//   - Reach across entities: [Step.Reading], [SpawnFunc], [RenameIDsFunc], [WorldFunc],
//     and their twins in jq.
//   - Upcast: [Schema.State], [Schema.Part], [Schema.Entity]; try it first with [Schema.DryRun].
//   - Follow and rewrite references: [Schema.Refs], [Schema.RewriteRefs].
//   - Keep a schema with a world: [Schema.Document], [FromDocument], [Schema.Check].
//   - Test a game's old saves: package upcasttest.
//
// A nil *Schema is valid, and means version 1 with no steps. Every error but a
// context's matches [ecs.ErrInvalid].
package upcast
