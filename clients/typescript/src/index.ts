export { WorldstoreError } from "./error.js";
export { follow, type FollowOptions, type Update } from "./follow.js";
export { Recorder, type CommitOptions, type RecorderOptions } from "./recorder.js";
export type { Status } from "./sender.js";
export type { WorldOptions } from "./server.js";
export type { Change, Frame, State } from "./table.js";
