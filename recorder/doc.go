// Package recorder writes a running game's world to an [eventstore.Store].
//
// A [Recorder] holds the world's newest state in memory. The game hands it values
// and ends each tick with [Recorder.Commit]; the recorder keeps what really
// changed, and encodes and stores it on other goroutines, several ticks to a
// transaction. A crash loses exactly the ticks after [Stats.Durable]. Through an
// outage the recorder buffers, reconnects and catches up.
//
// By task:
//   - record a game: [Open], [Track], [TrackResource], [Component.Set] or
//     [Component.Sync], [Despawn], [Recorder.Commit], [Recorder.Close]
//   - say who and why: [Component.SetBy], [Component.SyncBy], [Recorder.SetInputs], [Recorder.SetMeta]
//   - resume it: [Component.All], [Recorder.NextTick]
//   - give recycled handles stable ids: [IDs], [Ref], [Recorder.NewID]
//   - hold only a part of a large world: [Config.Partial], [Recorder.Load], [Recorder.StartLoad], [Recorder.Unload]
//   - store less: [TrackWith], [Every], [Once], [Never]
//   - be sure of a tick: [Recorder.Wait], [Recorder.CommitSync], [Recorder.CommitTx], [Recorder.AttachSQL]
//   - watch the lag, and hear of a failure: [Recorder.Stats], [Recorder.Err]
//   - write JSON frames and deltas: [Recorder.Write]
//   - rollback netcode and killcams: [Recorder.Confirm], [Recorder.Rollback], [Recorder.Clip]
//   - go back, load a save, or raise the version: [Recorder.Restore], [Recorder.Merge], [Recorder.Upgrade];
//     [OpenDryRun] shows what they would do
//   - move entities between worlds: [Recorder.Send], [Recorder.Receive]
//   - forget a player: [Erase], [EraseAll], [Recorder.Erase]
//   - find hidden state, or try new logic on old inputs: [Replay]
//
// A recorder and its handles belong to one goroutine at a time; [Recorder] lists
// the exceptions. The recorded state is exact, but whether a resumed game goes on
// as it would have depends on the game keeping all of its state in components.
package recorder
