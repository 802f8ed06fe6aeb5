// Package projection reads a world's history: the state at any tick, the change
// between two, and playback in either direction. It writes nothing to the
// history, and everything here is safe beside a live writer.
//
// # By task
//
//   - The state at a tick, a tag or a time: [Load].
//   - What changed between two ticks or two worlds: [Diff].
//   - A replay viewer or a killcam that steps, seeks and interpolates: [Cursor].
//   - A range as the lines of a recording, or a timelapse: [Play].
//   - The first tick at which a condition holds: [Find].
//   - One entity's events, across renames of its id: [History], [Lineage].
//   - The present state and then each commit as it lands: [Follow].
//   - Tables of your own, given each tick exactly once: [ReadModel].
//   - A typed SQL table for each component: [Project], or [ProjectMatching] for many worlds.
//   - References to entities that are gone: [CheckRefs].
//
// # Versions and selections
//
// The log keeps each tick in the version that wrote it. A read folds the log
// first, then upcasts what is left, then selects. So a selection names things as
// the wanted version does, whatever they were called at the time, and the same
// old value comes out the same from every function here. [Options] sets all three.
//
// An entity may match a selection at one tick and not at another. [Load] and
// [Cursor] show those that match at the tick shown, [Diff] those that match at
// either end, and [Play] those that match at any tick of its range.
//
// # Caveats
//
// The zero [ecs.Position] is the head, except that a range for [Diff] or [Play]
// starts at the first commit.
//
// The schema stored with a world holds only the names of its Go steps. To read
// across one, pass the game's own schema in [Options], or read as written.
//
// A long read holds no transaction. If a prune overtakes it, it fails with
// [eventstore.ErrPruned]; if the world is rewound under it, with
// [eventstore.ErrRewound]. It never goes on with a wrong state. Followers and
// read models outlive a rewind by starting again.
package projection
